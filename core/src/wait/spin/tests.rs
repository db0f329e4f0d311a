//! The policy on a simulated clock. Times are in microseconds.

use super::*;

const SECOND: u64 = 1_000_000;
/// From a message's arrival until a thread that slept runs again.
const WAKE_UP: u64 = 25;
/// What a yield costs behind a busy process.
const LOST_SLICE: u64 = 3_000;
const NEVER: u64 = u64::MAX;

#[derive(Default)]
struct Waiter {
    policy: SpinPolicy,
    now: u64,
    arrivals: u64,
}

/// Of the time that a run took, and of its waits.
#[derive(Debug)]
struct Shares {
    time_spinning: f64,
    waits_caught: f64,
}

impl Waiter {
    fn new() -> Self {
        Self { now: SECOND, ..Self::default() }
    }

    /// Runs for five seconds. `next_wait` gives how long a wait's news takes, and whether a yield would be slow.
    fn run(&mut self, awaits_answer: bool, mut next_wait: impl FnMut(&mut Self) -> (u64, bool)) -> Shares {
        let (start, mut spinning, mut waits, mut caught) = (self.now, 0, 0, 0);
        while self.now < start + 5 * SECOND {
            let (delay, is_yield_slow) = next_wait(self);
            let should_spin = self.policy.should_spin(self.now, self.arrivals);
            let spent = if is_yield_slow { LOST_SLICE } else { delay.min(LONGEST_SPIN_US) };
            let has_caught = should_spin && delay <= spent;
            if should_spin {
                self.policy.note_spin(spent, has_caught, if awaits_answer { ANSWER_GAIN_US } else { 0 });
                spinning += spent;
            }
            self.now += if has_caught { spent } else { delay + WAKE_UP };
            (waits, caught) = (waits + 1, caught + u32::from(has_caught));
        }
        let time_spinning = spinning as f64 / (self.now - start) as f64;
        Shares { time_spinning, waits_caught: f64::from(caught) / f64::from(waits) }
    }

    /// Messages come with these gaps, whatever the waiter does.
    fn listen(&mut self, publishes: bool, mut gap: impl FnMut() -> u64) -> Shares {
        let mut next = self.now;
        self.run(publishes, |waiter| {
            while next <= waiter.now {
                (next, waiter.arrivals) = (next + gap(), waiter.arrivals + 1);
            }
            (next - waiter.now, false)
        })
    }

    /// Each answer comes `delay` after its request, and one yield in `slow_one_in` is slow.
    fn exchange(&mut self, delay: u64, slow_one_in: u64) -> Shares {
        let mut random = 1;
        self.run(true, |waiter| {
            waiter.arrivals += 1;
            (delay, next_random(&mut random).is_multiple_of(slow_one_in))
        })
    }
}

fn next_random(state: &mut u64) -> u64 {
    *state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
    *state >> 33
}

#[test]
fn a_subscriber_at_a_moderate_rate_hardly_spins() {
    for rate in [10, 1_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000] {
        let (gap, mut random) = (SECOND / rate, 1);
        let even = Waiter::new().listen(false, || gap);
        let uneven = Waiter::new().listen(false, || next_random(&mut random) % (2 * gap + 1));
        assert!(even.time_spinning.max(uneven.time_spinning) < 0.03, "{rate} a second: {even:?}, {uneven:?}");
    }
}

#[test]
fn a_subscriber_that_passes_messages_on_at_a_moderate_rate_hardly_spins() {
    for rate in [1_000, 10_000, 20_000] {
        let shares = Waiter::new().listen(true, || SECOND / rate);
        assert!(shares.time_spinning < 0.04, "{rate} a second: {shares:?}");
    }
}

#[test]
fn sparse_messages_are_never_spun_for() {
    assert_eq!(Waiter::new().listen(true, || SECOND / 1_000).time_spinning, 0.0);
}

#[test]
fn a_flood_keeps_its_reader_awake_until_it_ebbs() {
    let mut waiter = Waiter::new();
    assert!(waiter.listen(false, || SECOND / 20_000).waits_caught < 0.03);
    assert!(waiter.listen(false, || 1).waits_caught > 0.99);
    assert!(waiter.listen(false, || SECOND / 20_000).time_spinning < 0.02);
}

#[test]
fn a_quick_exchange_spins_and_a_slow_one_sleeps() {
    for delay in [5, 25] {
        assert!(Waiter::new().exchange(delay, NEVER).waits_caught > 0.99);
    }
    for delay in [60, 500] {
        assert!(Waiter::new().exchange(delay, NEVER).time_spinning < 0.02);
    }
}

#[test]
fn two_sides_that_have_both_given_up_find_back_to_a_quick_exchange() {
    // Against a side that sleeps, a spin does not pay.
    let (slow_answer, quick_answer) = (ANSWER_GAIN_US + 10, 2);
    let in_debt = |balance_us| SpinPolicy { balance_us, last_wait: (SECOND, 0), ..SpinPolicy::default() };
    let (mut sides, mut now, mut is_other_awake) = ([in_debt(-4_321), in_debt(-1_234)], SECOND, false);
    let mut quick_run = 0;
    for turn in 0..50_000 {
        let side = &mut sides[turn % 2];
        let delay = if is_other_awake { quick_answer } else { slow_answer };
        let should_spin = side.should_spin(now, 0);
        should_spin.then(|| side.note_spin(delay, true, ANSWER_GAIN_US));
        quick_run = if should_spin { quick_run + 1 } else { 0 };
        (now, is_other_awake) = (now + delay, should_spin);
    }
    assert!(quick_run > 30_000, "only the last {quick_run} waits spun");
}

#[test]
fn a_busy_host_costs_little_and_spinning_comes_back_once_it_is_quiet() {
    for slow_one_in in [1, 2, 10] {
        let mut waiter = Waiter::new();
        let busy = waiter.exchange(10, slow_one_in);
        assert!(busy.time_spinning < 0.02, "one yield in {slow_one_in} was slow: {busy:?}");
        assert!(waiter.exchange(10, NEVER).waits_caught > 0.95);
    }
}

#[test]
fn a_rare_slow_yield_does_not_stop_the_spinning() {
    assert!(Waiter::new().exchange(10, 20_000).waits_caught > 0.95);
}

#[test]
fn a_slow_yield_that_gathered_a_flood_has_paid() {
    for (gathered, should_spin) in [(20_000, true), (1_000, false)] {
        let mut policy = SpinPolicy::default();
        policy.should_spin(SECOND, 0);
        policy.note_spin(50_000, true, 0);
        assert_eq!(policy.should_spin(SECOND + 50_000, gathered), should_spin);
    }
}

#[test]
fn many_readers_share_the_cost_only_of_a_spin_that_lost_the_core() {
    let among = |readers, spent| Awaited::Message { arrivals: 0, readers: &|| readers }.share_of(spent);
    assert_eq!((among(1, LOST_SLICE), among(60, LOST_SLICE)), (LOST_SLICE, LOST_SLICE / 60));
    assert_eq!(among(60, LONGEST_SPIN_US), LONGEST_SPIN_US);
}

#[test]
fn only_a_flood_delays_the_next_read() {
    for (gap, messages, is_flood) in [(1, 1, true), (9, 40, true), (9, 1, false), (50, 2, false)] {
        let mut delay = ReadDelay::default();
        delay.note_read_at(Some(SECOND), 1);
        delay.note_read_at(Some(SECOND + gap), messages);
        assert_eq!(delay.is_flood, is_flood, "{messages} in {gap} µs");
    }
}

#[test]
fn a_loop_spins_only_after_its_handlers_have_published() {
    for has_published in [false, true] {
        let mut spin = LoopSpin { is_allowed: true, ..LoopSpin::default() };
        spin.policy.publishes.update();
        has_published.then(note_publish);
        assert_eq!(spin.begin_turn().is_some(), has_published);
        assert_eq!(spin.end_turn(false, has_published), has_published);
        assert!(!spin.end_turn(false, false));
    }
}
