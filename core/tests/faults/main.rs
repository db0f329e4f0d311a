//! The host bus under kills, pauses, forks, damage and slow readers, with real processes.
