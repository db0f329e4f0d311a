//! A process's place on a bus: joining and leaving, and the files that each member has.

pub(super) mod arena;
pub(super) mod block_mapping;
pub(super) mod folder;
pub(super) mod mapped_file;
pub(super) mod member;
pub(super) mod side_file;
pub(super) mod signature;
pub(super) mod subscriber_watch;
pub(super) mod subscription_file;
pub(super) mod subscription_table;
pub(super) mod takeover;
