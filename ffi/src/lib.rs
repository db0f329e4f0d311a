//! nearcast's ffi interface.
