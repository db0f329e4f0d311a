//! Serves a bus to Redis clients.
