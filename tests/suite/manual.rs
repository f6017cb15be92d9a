//! The examples in the README and in `docs/` work.

use crate::support::{Scratch, coresync, finish, launch, parse, project};

/// The code blocks of every page that are marked as `language`.
fn blocks(language: &str) -> Vec<String> {
    let pages =
        std::fs::read_dir(project("docs")).unwrap().map(|entry| entry.unwrap().path()).chain([project("README.md")]);
    let texts: Vec<_> = pages
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    let fenced = texts.iter().flat_map(|text| text.split("```").skip(1).step_by(2));
    let found: Vec<_> =
        fenced.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).map(str::to_owned).collect();
    assert!(!found.is_empty());
    found
}

#[test]
fn every_program_is_right() {
    for text in blocks("sync") {
        assert!(coresync::check(&parse(&text)).report.findings().is_empty(), "{text}");
        assert!(launch(&parse(&text), coresync::Options::new()).is_ok(), "{text}");
    }
}

#[test]
fn every_command_succeeds() {
    let lines: Vec<_> = blocks("sh").iter().flat_map(|block| block.lines()).map(str::to_owned).collect();
    let commands: Vec<_> = lines
        .iter()
        .filter_map(|line| line.strip_prefix("coresync ").or(line.strip_prefix("scripts/cargo-gpu run -- ")))
        .collect();
    assert!(commands.len() > 3);
    for command in commands {
        finish(coresync(command.split(" #").next().unwrap().split_whitespace()).current_dir(project("")))
            .expect(0, &[]);
    }
}

#[test]
fn the_readme_shows_what_the_product_prints_and_draws() {
    let scratch = Scratch::new();
    let mut command = coresync(["check", "examples/mailbox-race.sync", "--timeline", &scratch.path("race.svg")]);
    let printed = finish(command.current_dir(project(""))).stdout;
    assert!(blocks("console")[0].ends_with(&printed), "{printed}");
    let printed = finish(coresync(["check", "examples/kernels/blur.sync"]).current_dir(project(""))).stdout;
    assert!(blocks("console")[1].ends_with(&printed), "{printed}");
    assert_eq!(
        std::fs::read_to_string(scratch.path("race.svg")).unwrap(),
        std::fs::read_to_string(project("docs/mailbox-race.svg")).unwrap()
    );
}
