//! Names the shared library, and keeps `dlclose` from unloading code that its threads still run.

use std::env;

fn main() {
    let major = env!("CARGO_PKG_VERSION_MAJOR");
    if env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple") {
        // dyld never unloads a library that has thread-local variables, as this one does.
        println!("cargo::rustc-link-arg-cdylib=-Wl,-install_name,@rpath/libnearcast.{major}.dylib");
    } else if env::var_os("CARGO_CFG_WINDOWS").is_none() {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libnearcast.so.{major},-z,nodelete");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
