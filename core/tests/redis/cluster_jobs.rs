//! The conformance suite's tests of jobs, on a cluster. A queue and its dead letters are in different slots there.

/// Starting a cluster is slow, so the tests take turns on one.
macro_rules! on_every_bus {
    ($($test:ident),+ $(,)?) => {
        #[test]
        fn jobs_behave_on_a_cluster_as_on_any_bus() {
            let cluster = crate::three_shards::ThreeShards::start();
            let bus = Bus::at(cluster.url(), cluster);
            $(
                println!(stringify!($test));
                $test(&bus);
                bus.client().flushdb().unwrap();
            )+
        }
    };
}

/// Only a single server can be made full by one setting.
macro_rules! on_buses {
    ($kinds:tt: $test:ident) => {
        const _: fn(&Bus) = $test;
    };
}

#[path = "../conformance/jobs.rs"]
mod jobs;
