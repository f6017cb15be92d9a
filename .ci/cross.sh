# shellcheck shell=bash
# What the builds for other systems share. Sourced from the root of the checkout.

target=${CARGO_TARGET_DIR:-$PWD/target}
# A folder of their own, since their flags differ from those of the native build.
cross=$target/cross
mkdir -p "$cross"
export CARGO_TARGET_DIR=$cross/build
# The time goes into building, and into the compilers of shaders.
export CARGO_PROFILE_DEV_OPT_LEVEL=0 CARGO_PROFILE_DEV_DEBUG=false

# choose_target TRIPLE: sets `for_target` to cargo's arguments. Unless the toolchain has that standard library, cargo
# builds it from the source in `library`. Fails if there is no way to get that.
choose_target() {
    for_target=(--locked --target "$1")
    library=
    [[ -d $(rustc --print target-libdir --target "$1") ]] && return
    command -v micromamba >/dev/null || return 1
    local version
    version=$(rustc --version | cut -d ' ' -f 2)
    local prefix=$cross/rust-src-$version
    library=$prefix/lib/rustlib/src/rust/library
    [[ -d $library ]] || micromamba create -q -y -p "$prefix" -c conda-forge --no-deps "rust-src=$version" || exit
    # Cargo has no other way to be told of a source outside the toolchain.
    export RUSTC_BOOTSTRAP=1 __CARGO_TESTS_ONLY_SRC_ROOT=$library
    for_target+=(-Zbuild-std)
}
