//! nearcast's node interface.
