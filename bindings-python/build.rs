//! Tells the code which kind of Python it is for.
//! Also lets a plain `cargo build` link on macOS, where Python's symbols are found only at import.

fn main() {
    pyo3_build_config::use_pyo3_cfgs();
    pyo3_build_config::add_extension_module_link_args();
}
