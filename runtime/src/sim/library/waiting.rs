//! Waiting for simulated sockets, in a blocking call or in `poll`.

use super::{Run, note_wait, with_run};
use crate::chan::watch;
use crate::intercept::cut::Cut;
use crate::intercept::errno::{Result, answer};
use crate::intercept::simulated::Deadline;
pub use crate::net::readiness::Direction;
use crate::sched::modes::simulation::{FIRST_SIMULATED_FD, OwnCall, with_simulation};
use crate::sched::{Listener, Outcome, Reason, TaskRef, Wakeup, current};
use crate::sim::network::{self, Error, Id, Kind, Network};
use crate::sim::world::State;
use crate::sys::parking;
use crate::sys::poller::Event;
use crate::sys::time::Time;
use crate::task;
use crate::wait::Wait;
use libc::{POLLERR, POLLHUP, POLLIN, POLLOUT, POLLRDHUP, c_int, nfds_t, pollfd};
use std::net::Shutdown;
use std::sync::Arc;

/// A socket has it only weakly, and it is dropped when the wait is over.
struct Waiter {
    task: TaskRef,
    /// `None` for either.
    direction: Option<Direction>,
}

impl Listener for Waiter {
    fn notify(&self, event: Event, woken: &mut Vec<Wakeup>) {
        let is_awaited = match self.direction {
            Some(Direction::Read) => event.is_readable,
            Some(Direction::Write) => event.is_writable,
            None => true,
        };
        if is_awaited {
            woken.extend(self.task.try_wake(Outcome::WOKEN));
        }
    }
}

impl Run<'_> {
    /// Repeats `attempt` for as long as it would block and the socket's settings and the call's flags let it wait.
    pub(super) fn persist<T>(
        self,
        id: Id,
        direction: Direction,
        flags: c_int,
        mut attempt: impl FnMut(&mut State) -> network::Result<T>,
    ) -> Result<T> {
        let start = self.simulation.now();
        loop {
            match self.change(&mut attempt) {
                Err(Error::WouldBlock) if flags & libc::MSG_DONTWAIT == 0 => {}
                result => return result.map_err(|error| self.code_of(error)),
            }
            let deadline = self.world.look(|state| {
                let settings = &state.network.socket(id).settings;
                let timeout = if direction == Direction::Read { settings.read_timeout } else { settings.write_timeout };
                if settings.is_nonblocking { start } else { timeout.map_or(Time::NEVER, |timeout| start + timeout) }
            });
            if self.simulation.now() >= deadline {
                return Err(libc::EAGAIN);
            }
            self.wait_for_any(&[id], Some(direction), deadline)?;
        }
    }

    /// As outside a simulation, a kill or a context cuts the wait off, and the streams with it.
    fn wait_for_any(self, sockets: &[Id], direction: Option<Direction>, deadline: Time) -> Result<()> {
        if !parking::may_park() {
            return Err(self.refuse("a wait that blocks the thread, as one inside on_os_thread does"));
        }
        let cut = if sockets.is_empty() { Cut::Never } else { Cut::Allowed };
        if let Some(error) = cut.error() {
            self.change(|state| sockets.iter().for_each(|&id| shut_down_stream(&mut state.network, id)));
            return Err(error);
        }
        let me = current::me();
        // SAFETY: a running goroutine holds a reference.
        let waiter: Arc<dyn Listener> = Arc::new(Waiter { task: unsafe { TaskRef::acquire(&me) }, direction });
        self.change(|state| sockets.iter().for_each(|&id| _ = state.add_listener(id, Arc::downgrade(&waiter))));
        note_wait(Reason::Io);
        cut.wait(|| {
            let wait = if task::is_kill_deferred() { Wait::begin(&me) } else { Wait::begin_killable(&me) };
            // SAFETY: the watches are used within this call, and are not registered outside one.
            unsafe { watch::block(wait, deadline, cut.watches()) }
        });
        drop(waiter);
        self.check_host()
    }
}

fn shut_down_stream(network: &mut Network, id: Id) {
    if network.socket(id).kind == Kind::Stream && !network.socket(id).is_listening() {
        _ = network.shut_down(id, Shutdown::Both);
    }
}

/// `id` is `None` for a socket of another run.
fn events_of(network: &Network, id: Option<Id>) -> i16 {
    let Some(id) = id else { return POLLIN | POLLOUT | POLLERR | POLLHUP };
    let socket = network.socket(id);
    let conditions = [
        (socket.is_readable(), POLLIN),
        (network.is_writable(id), POLLOUT),
        (socket.has_error(), POLLERR),
        (socket.has_hung_up(), POLLHUP),
        (socket.has_reached_end(), POLLRDHUP),
    ];
    conditions.iter().filter(|(holds, _)| *holds).fold(0, |events, (_, event)| events | event)
}

pub unsafe fn poll(list: *mut pollfd, count: nfds_t, deadline: Deadline) -> Option<c_int> {
    let poll = |run: Run| {
        let deadline = deadline()?;
        let queries = match count {
            0 => &mut [],
            // SAFETY: the caller's promise.
            _ => unsafe { std::slice::from_raw_parts_mut(list, count as usize) },
        };
        Some(answer(|| {
            if queries.iter().any(|query| (0..FIRST_SIMULATED_FD).contains(&query.fd)) {
                return Err(run.refuse("a socket or pipe that was made outside it"));
            }
            run.pause("polls");
            run.check_host()?;
            loop {
                let sockets = run.world.look(|state| {
                    for query in queries.iter_mut() {
                        let events =
                            if query.fd < 0 { 0 } else { events_of(&state.network, state.socket_of(query.fd)) };
                        query.revents = events & (query.events | POLLERR | POLLHUP);
                    }
                    Vec::from_iter(queries.iter().filter_map(|query| state.socket_of(query.fd)))
                });
                let ready = queries.iter().filter(|query| query.revents != 0).count();
                if ready > 0 || run.simulation.now() >= deadline {
                    return Ok(ready as c_int);
                }
                run.wait_for_any(&sockets, None, deadline)?;
            }
        }))
    };
    // A select on a socket asks under its channel's lock.
    if OwnCall::is_under_way() { with_simulation(|simulation| poll(Run::of(simulation)))? } else { with_run(poll) }
}
