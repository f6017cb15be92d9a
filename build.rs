//! Gives the shared library a SONAME. It has no version, since every release keeps the symbols of those before.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Cargo passes these arguments on to shared libraries that depend on this crate, such as Python's module.
    if std::env::var_os("CARGO_FEATURE_C_API").is_none() {
        return;
    }
    match std::env::var("CARGO_CFG_TARGET_OS").as_deref() {
        Ok("linux" | "android" | "freebsd") => println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libcoresync.so"),
        Ok("macos") => println!("cargo::rustc-cdylib-link-arg=-Wl,-install_name,@rpath/libcoresync.dylib"),
        _ => {}
    }
}
