fn main() {
    // On Windows the addon finds Node-API in its host when it is loaded, so there is nothing to link.
    if std::env::var_os("CARGO_CFG_WINDOWS").is_none() {
        napi_build::setup();
    }
}
