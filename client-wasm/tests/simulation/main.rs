//! Real client machines against `core`'s rules, through cuts, stalls, lost replies, reloads and
//! resets. One seed replays one whole run: faults first, and then everything must converge.
//!
//! `SIMULATION_SECONDS=1200` runs fresh seeds for that long, and `SIMULATION_SEED=N` runs one.

mod connection;
mod server;
mod user;

use std::time::{Duration, Instant};

use artifactr_client::ConnectionState;
use fastrand::Rng;

use crate::{server::Server, user::User};

const STEPS: usize = 600;

#[derive(Default)]
struct Totals {
    confirmed: usize,
    refused: usize,
    resets: usize,
}

fn simulate(seed: u64, totals: &mut Totals) {
    let mut random = Rng::with_seed(seed);
    let mut server = Server::new();
    let mut now = 1_800_000_000_000;
    // In some runs each person keeps to a paragraph of their own, and then nothing may be refused.
    let (apart, with_resets) = (random.bool(), random.u8(..4) == 0);
    let mut users: Vec<_> = (0..3).map(|index| User::new(index, apart, random.fork(), now)).collect();

    for _ in 0..STEPS {
        now += if random.u8(..20) == 0 { random.u64(..20_000) } else { random.u64(..200) };
        let user = &mut users[random.usize(..3)];
        match random.u16(..1000) {
            0..300 => user.act(now),
            300..320 => user.cut(now),
            320..330 => user.stall(),
            330..345 => user.reload(now),
            345..400 => user.save(now),
            400..403 if with_resets => {
                server.restore_backup(&mut random);
                users.iter_mut().for_each(|user| user.server_restarted(now));
                totals.resets += 1;
            }
            403..413 => user.scroll_back(now),
            413..418 => server.chatter(),
            _ => user.exchange(&mut server, now),
        }
    }
    for _ in 0..5000 {
        now += 100;
        users.iter_mut().for_each(|user| user.exchange(&mut server, now));
        users.iter_mut().for_each(|user| user.scroll_back(now));
        if users.iter().all(|user| user.is_settled(&server)) {
            break;
        }
    }
    for user in &mut users {
        user.save(now);
        assert!(
            user.status().state == ConnectionState::Online && user.is_settled(&server),
            "no convergence: {:?}",
            user.status()
        );
        let (confirmed, refused) = user.check_against(&server);
        assert!(!apart || server.was_reset || refused == 0, "people in different places conflicted");
        totals.confirmed += confirmed;
        totals.refused += refused;
    }
}

#[test]
fn a_command_that_was_answered_and_then_lost_with_the_servers_log_is_sent_again() {
    simulate(6451, &mut Totals::default());
}

#[test]
fn no_view_shows_an_effect_twice_each_command_applies_once_or_is_reported_and_all_converge() {
    let setting = |name: &str| std::env::var(name).ok().map(|value| value.parse::<u64>().unwrap());
    let (seeds, time) = match (setting("SIMULATION_SEED"), setting("SIMULATION_SECONDS")) {
        (Some(seed), _) => (seed..seed + 1, Duration::MAX),
        (_, Some(seconds)) => (1000..u64::MAX, Duration::from_secs(seconds)),
        _ => (0..300, Duration::MAX),
    };
    let (started, mut totals, mut count) = (Instant::now(), Totals::default(), 0);
    for seed in seeds.take_while(|_| started.elapsed() < time) {
        let run = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| simulate(seed, &mut totals)));
        assert!(run.is_ok(), "seed {seed} failed");
        count += 1;
    }
    let Totals { confirmed, refused, resets } = totals;
    println!("{count} seeds: {confirmed} actions confirmed, {refused} refused, {resets} resets");
    assert!(
        count == 1 || (confirmed > 50 * count && refused > 0 && resets > 0),
        "the runs were too tame to show anything"
    );
}
