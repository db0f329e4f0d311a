//! nearcast's python interface.
