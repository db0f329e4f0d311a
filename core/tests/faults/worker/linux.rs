//! The commands that only a worker on Linux has.

use std::path::PathBuf;

use super::{Words, member::Member, system};
use crate::{crowds, damage, descriptors, forks, limits, ordering, places, pool, resources, slow_readers};

pub fn obey(command: &str, member: &mut Member, mut words: Words<'_>) -> String {
    match command {
        "become-pid-1" => return system::become_pid_1().to_string(),
        "fork" => member.fork(words.next()),
        "orphan" => system::leave_a_child(),
        "mount" => system::mount_own_shm(&words.next::<String>()),
        "become" => system::become_user(words.next()),
        "damage" => damage::try_seeds(&words.next::<PathBuf>(), words.next()..words.next()),
        "turnover" => limits::join_and_kill(words.next()),
        "solo" => perform(&words.next::<String>()),
        "become-member" => system::become_member(words.next(), words.next()),
        unknown => panic!("no command is called {unknown}"),
    }
    String::new()
}

/// The bodies of tests that need a process to themselves.
fn perform(name: &str) {
    match name {
        "ten_thousand_subscribers" => ordering::ten_thousand_subscribers(),
        "waiters_of_every_kind" => ordering::waiters_of_every_kind(),
        "a_thousand_stalled_subscribers" => slow_readers::a_thousand_stalled_subscribers(),
        "burst_and_drain" => crowds::burst_and_drain(),
        "many_names_in_memory" => crowds::many_names_in_memory(),
        "fork_under_contention" => forks::fork_under_contention(),
        "unsubscribe_with_no_space" => places::unsubscribe_with_no_space(),
        "overwrite_the_segment_table" => damage::overwrite_the_segment_table(),
        "fill_the_bus" => limits::fill_the_bus(),
        "abandon_a_large_message" => limits::abandon_a_large_message(),
        "fork_a_job_for_each_frame" => pool::fork_a_job_for_each_frame(),
        "leave_with_a_view" => pool::leave_with_a_view(),
        "fork_with_a_view_and_a_loan" => pool::fork_with_a_view_and_a_loan(),
        "publish_beside_one_that_waits" => pool::publish_beside_one_that_waits(),
        "close_the_standard_streams" => descriptors::close_the_standard_streams(),
        "close_every_descriptor" => descriptors::close_every_descriptor(),
        "push_out_a_closed_bus" => descriptors::push_out_a_closed_bus(),
        "use_up_descriptors" => descriptors::use_up_descriptors(),
        "limit_file_size" => resources::limit_file_size(),
        "leave_little_memory" => resources::leave_little_memory(),
        "copy_with_little_memory" => resources::copy_with_little_memory(),
        "use_ramfs" => resources::use_ramfs(),
        "change_user" => resources::change_user(),
        unknown => panic!("no test is called {unknown}"),
    }
}
