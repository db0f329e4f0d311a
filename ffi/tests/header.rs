//! `include/nearcast.h` is what cbindgen makes of this crate. `make header` rewrites it.

use std::{env, fs, path::Path};

#[test]
fn the_committed_header_is_the_generated_one() {
    let ffi = Path::new(env!("CARGO_MANIFEST_DIR"));
    let mut config = cbindgen::Config::from_file(ffi.join("cbindgen.toml")).unwrap();
    let version = |text: String| text.replace("@VERSION@", env!("CARGO_PKG_VERSION"));
    config.after_includes = config.after_includes.map(version);
    let builder = cbindgen::Builder::new().with_config(config).with_src(ffi.join("src/lib.rs"));
    let mut generated = Vec::new();
    builder.generate().unwrap().write(&mut generated);

    let header = ffi.join("../include/nearcast.h");
    if env::var_os("NEARCAST_WRITE_HEADER").is_some() {
        fs::write(&header, &generated).unwrap();
    }
    assert!(fs::read(&header).unwrap() == generated, "include/nearcast.h is stale: run `make header`");
}
