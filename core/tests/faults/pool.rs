//! Large payloads: views that are kept, holders that die or pause, and the space that comes back.

use std::{fs, thread, time::Duration};

use nearcast::{Client, Publication, limits::MAX_PAYLOAD};

use crate::{
    harness::{Bus, Process, QUARTER_SEGMENT, wait_until},
    journal::{self, UNKNOWN, channel_name},
    ordering::{data_of, subscribed},
    places::{assert_is_out_of_space, assert_reunited, confine, fill},
    worker::system,
};

const MEGABYTE: usize = 1 << 20;

/// A bus on a file system of its own, whose use can be measured.
struct Measured {
    bus: Bus,
    container: Process,
}

impl Measured {
    fn new(size: &str) -> Self {
        let mut bus = Bus::stock();
        Self { container: confine(&mut bus, size), bus }
    }

    fn used_bytes(&self) -> usize {
        let system = rustix::fs::statvfs(self.container.proc("root/dev/shm")).unwrap();
        ((system.f_blocks - system.f_bfree) * system.f_frsize) as usize
    }

    /// A publisher has no thread, and lets go of its mappings at its next publish.
    fn await_space(&self, publisher: &mut Process) {
        wait_until("only the arena takes space", || {
            publisher.publish(2, 1, 100);
            thread::sleep(Duration::from_millis(20));
            self.bus.files("block").is_empty() && self.used_bytes() < 3 * MEGABYTE / 2
        });
    }

    fn keeper(&self) -> Process {
        let keeper = self.bus.spawn().after(&format!("mailbox {}", 32 * MEGABYTE));
        keeper.after("subscribe 0").after("keep-views 100000").after("listen")
    }
}

/// One at a time, so that the readers lose nothing however slow the machine.
fn publish_each(publisher: &mut Process, messages: u32, bytes: usize, readers: &mut [&mut Process]) {
    for _ in 0..messages {
        publisher.publish(0, 1, bytes);
        readers.iter_mut().for_each(|reader| reader.await_last_of(publisher));
    }
}

#[test]
fn a_reader_that_keeps_every_view_stops_no_one_and_sees_none_change() {
    let place = Measured::new("64m");
    let (mut keeper, mut other, mut publisher) = (place.keeper(), place.bus.listener(0), place.bus.member());
    publish_each(&mut publisher, 100, MEGABYTE, &mut [&mut keeper, &mut other]);
    publish_each(&mut publisher, 3, MAX_PAYLOAD, &mut [&mut keeper, &mut other]);
    // Three quarters of a quarter of the file system. The rest it had to copy.
    assert_eq!(keeper.run("check-views"), [12]);
    place.bus.check_whole([&mut keeper, &mut other]);
    keeper.run("keep-views 0");
    place.await_space(&mut publisher);
}

#[test]
fn the_views_of_a_reader_that_is_killed_come_back() {
    let place = Measured::new("256m");
    let (mut keeper, mut other, mut publisher) = (place.keeper(), place.bus.listener(0), place.bus.member());
    publish_each(&mut publisher, 20, MEGABYTE, &mut [&mut keeper, &mut other]);
    assert!(place.used_bytes() > 20 * MEGABYTE);
    keeper.kill();
    place.await_space(&mut publisher);
    place.bus.check_whole([&mut other]);
}

#[test]
fn what_a_killed_reader_held_is_freed_by_a_process_that_only_publishes_small_messages() {
    let place = Measured::new("256m");
    let (mut keeper, mut camera, mut publisher) = (place.keeper(), place.bus.member(), place.bus.member());
    publish_each(&mut camera, 20, MEGABYTE, &mut [&mut keeper]);
    drop((keeper, camera));
    place.await_space(&mut publisher);

    let bus = Bus::small();
    let (paused, mut publisher) = (bus.listener(0), bus.member());
    paused.pause();
    publisher.publish(0, 50, QUARTER_SEGMENT);
    assert_eq!(bus.files("side1").len(), 1);
    paused.kill();
    wait_until("the side file has gone", || publisher.publish(2, 1, 100) == 0 && bus.files("side1").is_empty());
}

#[test]
fn a_subscriber_that_forks_a_job_for_each_frame_leaves_room_for_publishers() {
    Measured::new("64m").bus.spawn().run("solo fork_a_job_for_each_frame");
}

pub fn fork_a_job_for_each_frame() {
    let client = Client::connect("").unwrap();
    let mut subscriber = subscribed(&client);
    for (id, bytes) in (1..).zip([6 * MEGABYTE; 20].into_iter().chain([MAX_PAYLOAD])) {
        assert_eq!(client.publish(channel_name(0), journal::payload(id, bytes)), Ok(1));
        let frame = data_of(subscriber.try_receive().unwrap().unwrap());
        system::leave_a_child();
        assert_eq!(journal::verify(frame), Some(id));
        assert_eq!(subscriber.try_receive(), Ok(None));
    }
}

#[test]
fn a_paused_reader_keeps_its_views_and_its_messages_up_to_its_limit_and_learns_its_exact_loss() {
    let place = Measured::new("256m");
    let (mut keeper, mut other, mut publisher) = (place.keeper(), place.bus.listener(0), place.bus.member());
    publish_each(&mut publisher, 5, MEGABYTE, &mut [&mut keeper, &mut other]);
    keeper.pause();
    publish_each(&mut publisher, 200, MEGABYTE, &mut [&mut other]);
    assert!(place.used_bytes() < 64 * MEGABYTE);
    keeper.resume();
    keeper.run("drain");
    let summary = place.bus.check_whole([&mut other]);
    let (received, lost) = (summary.received[&keeper.number], &summary.gaps[&keeper.number]);
    assert!(received >= 5 + 32 && !lost.contains(&UNKNOWN), "{summary:?}");
    assert_eq!(received as u64 + lost.iter().sum::<u64>(), 205);
    assert!(keeper.run("check-views")[0] >= 5);
    keeper.run("keep-views 0");
    place.await_space(&mut publisher);
}

#[test]
fn a_publisher_that_is_killed_with_a_loan_or_half_a_message_leaves_nothing() {
    let place = Measured::new("256m");
    let (mut reader, mut publisher) = (place.bus.listener(0), place.bus.member());
    let borrower = place.bus.member().after(&format!("hold-loan {MAX_PAYLOAD}"));
    let mut halfway = place.bus.member().after("stop-at block.addressed 0");
    halfway.start_publishing(0, 1, MAX_PAYLOAD);
    halfway.await_stop();
    assert!(place.used_bytes() > 2 * MAX_PAYLOAD);
    drop((borrower, halfway));
    // The block that names the reader and has no record is not waited for.
    publisher.start_publishing(0, 1, MEGABYTE);
    assert_eq!(publisher.finish(), [1, 0]);
    place.await_space(&mut publisher);
    assert_eq!(place.bus.check_whole([&mut reader]).received[&reader.number], 1);
}

#[test]
fn views_outlast_the_deletion_of_the_bus() {
    let place = Measured::new("256m");
    let (mut keeper, mut publisher) = (place.keeper(), place.bus.member());
    publish_each(&mut publisher, 5, MEGABYTE, &mut [&mut keeper]);
    fs::remove_dir_all(&place.bus.folder).unwrap();
    let mut newcomer = place.bus.listener(0);
    assert_reunited(&mut publisher, &mut keeper, &mut newcomer);
    publish_each(&mut publisher, 5, MEGABYTE, &mut [&mut keeper, &mut newcomer]);
    assert_eq!(keeper.run("check-views"), [10]);
    keeper.run("keep-views 0");
    place.await_space(&mut publisher);
}

#[test]
fn the_blocks_of_a_deleted_arena_are_removed() {
    let place = Measured::new("256m");
    let (mut keeper, mut publisher) = (place.keeper(), place.bus.member());
    publish_each(&mut publisher, 5, MEGABYTE, &mut [&mut keeper]);
    drop((keeper, publisher));
    fs::remove_file(place.bus.folder.join("arena")).unwrap();
    place.await_space(&mut place.bus.member());
}

#[test]
fn a_deleted_block_costs_one_counted_message_at_most() {
    let bus = Bus::strict();
    let (mut elder, mut publisher) = (bus.listener(0), bus.member());
    publish_each(&mut publisher, 1, MEGABYTE, &mut [&mut elder]);
    elder.run("drain");
    bus.files("block").iter().for_each(|block| fs::remove_file(block).unwrap());
    let mut newcomer = bus.listener(0);
    publish_each(&mut publisher, 1, MEGABYTE, &mut [&mut elder]);
    newcomer.run("drain");
    publish_each(&mut publisher, 5, MEGABYTE, &mut [&mut elder, &mut newcomer]);
    assert!(bus.check_whole([&mut elder]).gaps[&newcomer.number].iter().sum::<u64>() <= 1);
}

#[test]
fn the_last_member_to_leave_removes_the_blocks() {
    let bus = Bus::strict();
    bus.spawn().run("solo leave_with_a_view");
    assert_eq!(bus.files("block"), [] as [std::path::PathBuf; 0]);
}

pub fn leave_with_a_view() {
    let client = Client::connect("").unwrap();
    let mut subscriber = subscribed(&client);
    (1..4).for_each(|id| _ = client.publish(channel_name(0), journal::payload(id, MEGABYTE)).unwrap());
    let view = subscriber.receive_shared(None).unwrap().unwrap().1.cloned().unwrap();
    drop((subscriber, client));
    assert_eq!(journal::verify((*view).as_ref()), Some(1));
}

#[test]
fn a_forked_child_keeps_its_views_and_cannot_change_what_its_parent_publishes() {
    let place = Measured::new("256m");
    let mut parent = place.bus.spawn().after("solo fork_with_a_view_and_a_loan");
    place.await_space(&mut parent);
}

pub fn fork_with_a_view_and_a_loan() {
    use std::io::{Read, Write, pipe};
    let (client, name) = (Client::connect("").unwrap(), channel_name(0));
    let mut subscriber = subscribed(&client);
    client.publish(&name, journal::payload(1, MEGABYTE)).unwrap();
    let view = subscriber.receive_shared(None).unwrap().unwrap().1.cloned().unwrap();
    let mut loan = client.loan(MEGABYTE).unwrap();
    loan.copy_from_slice(&journal::payload(2, MEGABYTE));
    let (inherited, (mut from_parent, mut to_child)) = (loan.as_mut_ptr(), pipe().unwrap());
    let child = system::fork(|| {
        from_parent.read_exact(&mut [0]).unwrap();
        assert_eq!(journal::verify((*view).as_ref()), Some(1));
        // SAFETY: the loan is alive in this process, and nothing else here uses it.
        unsafe { inherited.write_bytes(0, MEGABYTE) };
    });
    drop(view);
    for id in 3..20 {
        client.publish(&name, journal::payload(id, MEGABYTE)).unwrap();
        assert_eq!(journal::verify(data_of(subscriber.try_receive().unwrap().unwrap())), Some(id));
    }
    assert_eq!(client.send(Publication::loaned(name.as_bytes(), &loan, false)), Ok(1));
    to_child.write_all(&[0]).unwrap();
    system::expect_success(child);
    assert_eq!(journal::verify(data_of(subscriber.try_receive().unwrap().unwrap())), Some(2));
}

#[test]
fn a_loan_is_read_where_it_was_written() {
    let bus = Bus::strict();
    let (mut readers, mut publisher) = ([(); 3].map(|()| bus.listener(0)), bus.member().after("use-loans"));
    readers.iter_mut().for_each(|reader| _ = reader.run("keep-views 10"));
    let heaps_kib = readers.each_ref().map(|reader| reader.usage().heap_kib);
    publish_each(&mut publisher, 2, 8 * MEGABYTE, &mut readers.each_mut());
    assert_eq!(bus.files("block").len(), 2);
    for (reader, heap_kib) in readers.iter_mut().zip(heaps_kib) {
        assert_eq!(reader.run("check-views"), [2]);
        assert!(reader.usage().heap_kib < heap_kib + 1024);
    }
}

#[test]
fn a_large_publish_is_copied_once_and_committed_once_however_subscribers_come_and_go() {
    let bus = Bus::strict();
    let (mut reader, mut publisher) = (bus.listener(0), bus.member().after("stop-at commit.checked 0"));
    publisher.start_publishing(0, 1, 24 * MEGABYTE);
    publisher.await_stop();
    let mut newcomer = bus.listener(0);
    publisher.resume();
    assert_eq!(publisher.finish(), [2, 0]);
    assert_eq!(bus.files("block").len(), 1);
    bus.check_whole([&mut reader, &mut newcomer]);

    let mut churners = [(); 8].map(|()| bus.spawn().after("subscribe 1").after("listen"));
    for churner in &mut churners {
        (0..200).for_each(|round| churner.start(["subscribe 0", "unsubscribe 0"][round % 2]));
    }
    // It would stop at a second copy.
    publisher.run("stop-at block.filled 1");
    publisher.publish(0, 1, 24 * MEGABYTE);
    churners.iter_mut().for_each(|churner| _ = churner.finish());
    assert_eq!(bus.check_whole([&mut reader]).received[&reader.number], 2);
}

#[test]
fn a_large_publish_does_not_wait_for_one_on_another_channel() {
    let bus = Bus::strict();
    let (frozen, mut other) = (bus.listener(1), bus.listener(0));
    frozen.pause();
    bus.spawn().run("solo publish_beside_one_that_waits");
    other.run("drain");
}

pub fn publish_beside_one_that_waits() {
    use nearcast::Step;
    let (client, payload) = (Client::connect("").unwrap(), journal::payload(1, MEGABYTE));
    let attempt = |channel| {
        client.try_publish(&mut Publication::new(channel_name(channel).as_bytes(), &payload, false))
    };
    assert!((0..100).any(|_| matches!(attempt(1), Ok(Step::Wait(_)))));
    assert!(matches!(attempt(0), Ok(Step::Done(1))));
}

#[test]
fn a_paused_reader_gives_up_its_blocks_when_another_channel_has_no_space() {
    let place = Measured::new("64m");
    let (mut paused, mut reader, mut publisher) =
        (place.bus.listener(1), place.bus.listener(0), place.bus.member());
    paused.pause();
    publisher.publish(1, 1, MAX_PAYLOAD);
    publish_each(&mut publisher, 2, MAX_PAYLOAD, &mut [&mut reader]);
    paused.resume();
    paused.run("drain");
    assert_eq!(place.bus.check_whole([&mut reader]).gaps[&paused.number], [1]);
}

#[test]
fn a_large_publish_on_a_full_file_system_is_an_error_until_there_is_space() {
    let place = Measured::new("16m");
    let (mut reader, mut publisher) = (place.bus.listener(0), place.bus.member());
    assert_is_out_of_space(publisher.attempt(&format!("publish 0 1 {MAX_PAYLOAD}")));
    let ballast = fill(&place.container.proc("root"));
    assert_is_out_of_space(publisher.attempt(&format!("publish 0 1 {MEGABYTE}")));
    // These fit the log, so they need no block.
    assert_eq!(publisher.publish(0, 50, 20_000), 1);
    fs::remove_file(ballast).unwrap();
    assert_eq!(publisher.publish(0, 1, MEGABYTE), 1);
    assert_eq!(place.bus.check_whole([&mut reader]).received[&reader.number], 51);
}
