//! Waiters that are killed, time out or take another arm.

use crate::fixtures::*;
use crate::support::*;
use gmp::chan::{self, Select};
use gmp::sync::{Barrier, Condvar, Mutex, Once, RwLock, Semaphore, WaitGroup};
use gmp::time::{self, Ticker, Timer};
use gmp::{Context, JoinHandle, JoinSet, select, select_biased};
use std::sync::Arc;
use std::time::Duration;

macro_rules! waits {
    ($($wait:expr),* $(,)?) => { [$((stringify!($wait), (|| _ = $wait) as fn())),*] };
}

fn busy_group() -> WaitGroup {
    let group = WaitGroup::new();
    group.add(1);
    group
}

fn listing<T>(wait: fn(&mut Select) -> T) -> T {
    let ((tx, _rx), (_tx, rx)) = (chan::bounded::<u8>(0), chan::unbounded::<u8>());
    let mut select = Select::new();
    select.send(&tx);
    select.recv(&rx);
    wait(&mut select)
}

/// Calls `wait` while `lock` is held by what `hold` has forgotten.
fn held<L, T>(lock: L, hold: fn(&L), wait: fn(&L) -> T) -> T {
    hold(&lock);
    wait(&lock)
}

#[test]
fn every_wait_can_be_killed() {
    use std::mem::forget;
    let waits = waits![
        chan::bounded(0).0.send(1),
        chan::bounded(0).0.send_timeout(1, HOUR),
        chan::bounded(0).0.send_deadline(1, time::now() + HOUR),
        held(chan::bounded(1), |ends| ends.0.send(1).unwrap(), |ends| ends.0.send(2)),
        chan::bounded::<u8>(0).1.recv(),
        chan::bounded::<u8>(1).1.recv_timeout(HOUR),
        chan::unbounded::<u8>().1.recv_deadline(time::now() + HOUR),
        chan::unbounded::<u8>().1.recv_batch(&mut Vec::new(), 2),
        chan::unbounded::<u8>().1.iter().next(),
        chan::never::<u8>().recv(),
        chan::never::<u8>().recv_timeout(Duration::MAX),
        chan::after(Duration::MAX).recv(),
        chan::at(time::now() + HOUR).recv(),
        chan::tick(Duration::MAX).recv(),
        select! { recv(chan::bounded::<u8>(0).1) -> _ => 1, send(chan::bounded(0).0, 1) -> _ => 2 },
        select! { recv(chan::never::<u8>()) -> _ => 1, default(Duration::MAX) => 2 },
        select_biased! { recv(chan::after(ms(0))) -> _ if false => 1 },
        select! { default(HOUR) => 1 },
        listing(|select| select.select().index()),
        listing(|select| select.select_timeout(Duration::MAX).is_ok()),
        listing(|select| select.select_deadline(time::now() + HOUR).is_ok()),
        listing(|select| select.ready()),
        listing(|select| select.ready_timeout(Duration::MAX)),
        listing(|select| select.ready_deadline(time::now() + HOUR)),
        Timer::new(Duration::MAX).recv(),
        Ticker::new(Duration::MAX).recv(),
        time::sleep_until(time::now() + HOUR),
        held(Mutex::new(1), |lock| forget(lock.lock()), |lock| *lock.lock()),
        held(Mutex::new(1), |lock| forget(lock.lock()), |lock| lock.try_lock_for(Duration::MAX).is_some()),
        held(Mutex::new(1), |lock| forget(lock.lock()), |lock| lock.try_lock_until(time::now() + HOUR).is_some()),
        held(RwLock::new(1), |lock| forget(lock.write()), |lock| *lock.read()),
        held(RwLock::new(1), |lock| forget(lock.write()), |lock| lock.try_read_for(Duration::MAX).is_some()),
        held(RwLock::new(1), |lock| forget(lock.read()), |lock| *lock.write()),
        held(RwLock::new(1), |lock| forget(lock.read()), |lock| lock.try_write_for(Duration::MAX).is_some()),
        Condvar::new().wait(&mut Mutex::new(1).lock()),
        Condvar::new().wait_for(&mut Mutex::new(1).lock(), Duration::MAX),
        Condvar::new().wait_until(&mut Mutex::new(1).lock(), time::now() + HOUR),
        Condvar::new().wait_while(&mut Mutex::new(1).lock(), |_| true),
        Condvar::new().wait_while_for(&mut Mutex::new(1).lock(), |_| true, Duration::MAX),
        held(Once::new(), |_| (), |once| once.call_once(|| once.call_once(|| ()))),
        Semaphore::new(0).acquire(),
        Semaphore::new(1).acquire_many(2),
        Semaphore::new(0).try_acquire_for(Duration::MAX),
        Barrier::new(2).wait(),
        busy_group().wait(),
        busy_group().wait_timeout(Duration::MAX),
        Context::background().done().recv(),
        Context::background().with_cancel().0.done().recv(),
        Context::background().with_timeout(Duration::MAX).0.done().recv(),
        gmp::scope(|scope| drop(scope.spawn(gmp::park))),
        gmp::scope(|scope| scope.spawn(gmp::park).join()),
        gmp::scope(|scope| {
            let mut set = scope.join_set();
            set.spawn(gmp::park);
            set.next()
        }),
        {
            let (mut set, (_tx, rx)) = (JoinSet::new(), chan::bounded::<u8>(0));
            set.spawn(move || rx.recv());
            set.next()
        },
        gmp::try_scope(|scope| scope.spawn(|_| chan::never().recv())),
        gmp::try_scope(|scope| {
            scope.set_limit(1);
            (0..2).for_each(|_| scope.spawn(|_| chan::never().recv()));
        }),
    ];
    in_goroutine(move || {
        for (name, wait) in waits {
            let drops = Drops::default();
            let during = waiting({
                let token = drops.token();
                move || (token, wait())
            });
            during.goroutine().kill();
            let before = gmp::spawn(move || (gmp::current().kill(), wait()));
            assert!(during.join().is_err_and(|error| error.is_killed()) && drops.count() == 1, "{name}");
            assert!(before.join().is_err_and(|error| error.is_killed()), "{name}");
        }
    });
}

/// Kills `victim` at about the moment at which `serve` chooses it. Returns its result if it was served first.
fn race<T>(victim: JoinHandle<T>, serve: impl FnOnce() + Send) -> Option<T> {
    let goroutine = victim.goroutine();
    gmp::scope(|scope| {
        if fastrand::bool() {
            scope.spawn(|| goroutine.kill());
            serve();
        } else {
            scope.spawn(serve);
            goroutine.kill();
        }
    });
    victim.join().inspect_err(|error| assert!(error.is_killed())).ok()
}

const ROUNDS: usize = 100;

#[test]
fn a_message_for_a_killed_receiver_goes_to_the_next() {
    in_goroutine(|| {
        for round in 0..2 * ROUNDS {
            let (tx, rx) = channel(FLAVOURS[round % 4]);
            let other = rx.clone();
            let first = waiting(move || if round < ROUNDS { rx.recv() } else { select!(recv(rx) -> got => got) });
            let next = waiting(move || other.recv());
            let first = race(first, move || tx.send(7).unwrap()).and_then(Result::ok);
            assert_eq!(first.xor(next.join().unwrap().ok()), Some(7));
        }
    });
}

#[test]
fn room_for_a_killed_sender_goes_to_the_next() {
    in_goroutine(|| {
        for round in 0..ROUNDS {
            let (tx, rx) = chan::bounded(1);
            tx.send(0).unwrap();
            let other = tx.clone();
            let first = waiting(move || if round % 2 == 0 { tx.send(1) } else { select!(send(tx, 1) -> sent => sent) });
            let next = waiting(move || other.send(2));
            let has_sent = race(first, || assert_eq!(rx.recv(), Ok(0))).is_some();
            let mut rest = Vec::from_iter(rx);
            rest.sort();
            assert_eq!(rest, if has_sent { &[1, 2][..] } else { &[2] });
            next.join().unwrap().unwrap();
        }
    });
}

#[test]
fn a_message_for_a_select_that_took_another_arm_goes_to_the_next() {
    in_goroutine(|| {
        for round in 0..ROUNDS {
            let ((tx, rx), (rival_tx, rival)) = (channel(FLAVOURS[round % 4]), chan::bounded::<u8>(0));
            let other = rx.clone();
            let first = waiting(move || select! { recv(rx) -> got => got.ok(), recv(rival) -> _ => None });
            let next = waiting(move || other.recv().ok());
            gmp::spawn(move || tx.send(7).unwrap());
            gmp::spawn(move || drop(rival_tx));
            assert_eq!(first.join().unwrap().xor(next.join().unwrap()), Some(7));
        }
    });
}

#[test]
fn a_lock_or_permit_for_a_killed_waiter_goes_to_the_next() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static RW_LOCK: RwLock<()> = RwLock::new(());
    static SEMAPHORE: Semaphore = Semaphore::new(1);
    fn check<G: Send + 'static>(take: fn() -> G) {
        for _ in 0..ROUNDS {
            let guard = take();
            let [first, next] = [(); 2].map(|()| waiting(move || drop(take())));
            race(first, move || drop(guard));
            next.join().unwrap();
        }
    }
    in_goroutine(|| {
        check(|| MUTEX.lock());
        check(|| RW_LOCK.write());
        check(|| SEMAPHORE.acquire());
        assert!(MUTEX.try_lock().is_some() && RW_LOCK.try_write().is_some() && SEMAPHORE.available_permits() == 1);
    });
}

#[test]
fn waiters_that_time_out_strand_nobody() {
    in_each_mix(|mix| {
        let (mutex, rw_lock, semaphore) = (Mutex::new(()), RwLock::new(()), Semaphore::new(1));
        fn hold<G>(_guard: G) {
            gmp::sleep(moment());
        }
        mix.run(4, |party| {
            for _ in 0..40 {
                if party < 2 {
                    hold(mutex.try_lock_for(moment()));
                    hold(rw_lock.try_write_for(moment()));
                    hold(semaphore.try_acquire_for(moment()));
                } else {
                    hold(mutex.lock());
                    hold(rw_lock.read());
                    hold(semaphore.acquire());
                }
            }
        });
        assert!(mutex.try_lock().is_some() && rw_lock.try_write().is_some() && semaphore.try_acquire().is_some());
    });
}

#[test]
fn a_notification_for_a_killed_waiter_goes_to_the_next() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static CHANGED: Condvar = Condvar::new();
    in_goroutine(|| {
        for _ in 0..ROUNDS {
            let [first, next] = [(); 2].map(|()| {
                let waiter = waiting(|| CHANGED.wait(&mut MUTEX.lock()));
                drop(MUTEX.lock());
                waiter
            });
            let was_notified = race(first, || assert!(CHANGED.notify_one())).is_some();
            assert_eq!(CHANGED.notify_one(), was_notified);
            next.join().unwrap();
        }
    });
}

#[test]
fn readers_behind_a_killed_writer_proceed() {
    static LOCK: RwLock<u8> = RwLock::new(7);
    in_goroutine(|| {
        let _reading = LOCK.read();
        let writer = waiting(|| *LOCK.write() = 0);
        let readers = [(); 3].map(|()| waiting(|| *LOCK.read()));
        kill_and_join(writer);
        assert_eq!(join_all(readers), [7; 3]);
    });
}

#[test]
fn a_killed_sender_drops_its_value_and_leaves_nothing_to_receive() {
    in_goroutine(|| {
        let ((tx, rx), drops) = (chan::bounded(0), Drops::default());
        let (sender, token) = (tx.clone(), drops.token());
        kill_and_join(waiting(move || sender.send(token).is_ok()));
        assert!(drops.count() == 1 && rx.try_recv().is_err());
    });
}

#[test]
fn one_who_is_killed_at_a_barrier_no_longer_counts() {
    in_goroutine(|| {
        let barrier = Arc::new(Barrier::new(2));
        let arrive = |barrier: Arc<Barrier>| waiting(move || barrier.wait().is_leader());
        kill_and_join(arrive(barrier.clone()));
        let second = arrive(barrier.clone());
        assert!(barrier.wait().is_leader() && !second.join().unwrap());
    });
}

fn finished<T: Send + 'static>(value: T) -> JoinHandle<T> {
    let handle = gmp::spawn(|| value);
    while !handle.is_finished() {
        std::thread::yield_now();
    }
    handle
}

#[test]
fn a_kill_unwinds_at_a_lock_or_join_that_need_not_wait() {
    let calls: [fn(&dyn Fn()); 13] = [
        |kill| after(kill, Mutex::new(()), |mutex| drop(mutex.lock())),
        |kill| after(kill, Mutex::new(()), |mutex| drop(mutex.try_lock_for(HOUR))),
        |kill| after(kill, RwLock::new(()), |lock| drop(lock.read())),
        |kill| after(kill, RwLock::new(()), |lock| drop(lock.write())),
        |kill| after(kill, Semaphore::new(1), |permits| drop(permits.acquire())),
        |kill| after(kill, Barrier::new(1), |barrier| _ = barrier.wait()),
        |kill| after(kill, WaitGroup::new(), |group| group.wait()),
        |kill| after(kill, Mutex::new(()).lock(), |mut guard| Condvar::new().wait_while(&mut guard, |()| false)),
        |kill| after(kill, finished(()), |handle| _ = handle.join()),
        |kill| after(kill, finished(()), |mut handle| _ = handle.wait_timeout(HOUR)),
        |kill| after(kill, async {}, gmp::block_on),
        |kill| after(kill, (), |()| gmp::scope(|_| ())),
        |kill| {
            let task = gmp::Sliced::new(|| gmp::Step::Done);
            task.wake();
            task.join().unwrap();
            after(kill, task, |task| _ = task.join());
        },
    ];

    fn after<T>(kill: &dyn Fn(), ready: T, call: impl FnOnce(T)) {
        kill();
        call(ready);
    }

    in_goroutine(move || {
        for (index, call) in calls.into_iter().enumerate() {
            let outcome = gmp::spawn(move || call(&|| gmp::current().kill())).join();
            assert!(outcome.is_err_and(|error| error.is_killed()), "call {index} went on");
        }
    });
}

#[test]
fn a_killed_goroutine_takes_no_free_lock_but_may_try_one() {
    static LOCK: Mutex<u32> = Mutex::new(0);
    in_goroutine(|| {
        let killed = gmp::spawn(|| {
            gmp::current().kill();
            *LOCK.try_lock().unwrap() += 1;
            *LOCK.lock() += 10;
        });
        assert!(killed.join().unwrap_err().is_killed());
        assert_eq!(*LOCK.try_lock().unwrap(), 1);
    });
}

#[test]
fn a_kill_poisons_a_std_lock_as_a_panic_does() {
    static LOCK: std::sync::Mutex<()> = std::sync::Mutex::new(());
    in_goroutine(|| {
        kill_and_join(waiting(|| {
            let _guard = LOCK.lock();
            gmp::park();
        }));
        assert!(LOCK.is_poisoned());
    });
}

#[test]
fn a_result_whose_destructor_panics_spares_whoever_drops_the_handle() {
    in_goroutine(|| {
        let drops = Drops::default();
        let result = || (on_drop(panic_quietly), drops.token());
        drop(finished(result()));
        drop(finished(result()).into_future());
        gmp::scope(|scope| {
            let member = scope.spawn(result);
            eventually(|| member.is_finished());
        });
        assert_eq!(drops.count(), 3);
    });
}

#[test]
fn a_kill_ends_a_goroutine_whose_channel_calls_never_wait() {
    type Call = fn(&gmp::chan::Sender<()>, &gmp::chan::Receiver<()>);
    let calls: [Call; 10] = [
        |tx, _| _ = tx.send(()),
        |tx, _| _ = gmp::block_on(tx.send_async(())),
        |_, rx| _ = rx.recv(),
        |_, rx| _ = rx.recv_timeout(HOUR),
        |_, rx| _ = gmp::block_on(rx.recv_async()),
        |_, rx| gmp::select!(recv(rx) -> _ => {}),
        |_, _| gmp::select! { recv(gmp::chan::never::<()>()) -> _ => {}, default => {} },
        |_, _| _ = gmp::chan::Select::new().try_ready(),
        |_, _| _ = gmp::chan::tick(std::time::Duration::ZERO).recv(),
        |_, _| gmp::time::sleep_until(gmp::time::now()),
    ];
    in_goroutine(move || {
        for call in calls {
            let (tx, rx) = gmp::chan::unbounded();
            tx.send(()).unwrap();
            let victim = gmp::spawn(move || {
                gmp::current().kill();
                call(&tx, &rx);
            });
            assert!(victim.join().is_err_and(|error| error.is_killed()));
        }
    });
}

#[test]
fn a_killed_goroutine_may_still_try_a_channel() {
    in_goroutine(|| {
        let (tx, rx) = gmp::chan::unbounded();
        let killed = gmp::spawn(move || {
            gmp::current().kill();
            (tx.try_send(7), rx.try_recv())
        });
        assert_eq!(killed.join().unwrap(), (Ok(()), Ok(7)));
    });
}
