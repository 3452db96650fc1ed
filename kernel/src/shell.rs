//! The requests that need the session, taken one at a time.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::Receiver;
use std::time::{Duration, Instant};

use serde_json::{Map, Value, json};
use sumac_session::array::interrupt::Flag;
use sumac_session::{Completeness, Diagnostic, Flow, Library, RunOptions, Session, completeness};

use crate::cell::{Cell, bundle};
use crate::history::History;
use crate::message::Request;
use crate::outbox::{Channel, Outbox};
use crate::sockets::answer_at_once;

/// After "run all", a cell can fail before the next one has arrived. So the queue that a failure aborts is taken to
/// be whole only when nothing has come for this long, or at the latest after `LONGEST_GATHERING`.
const QUIET: Duration = Duration::from_millis(40);
const LONGEST_GATHERING: Duration = Duration::from_millis(500);

pub struct Shell<'a> {
    session: Session,
    outbox: &'a Outbox,
    queue: Receiver<Request>,
    /// What was waiting when a cell failed.
    behind_failure: VecDeque<Request>,
    interrupt: Flag,
    history: History,
    execution_count: usize,
    colour: bool,
}

impl<'a> Shell<'a> {
    pub fn new(
        library: Library,
        outbox: &'a Outbox,
        queue: Receiver<Request>,
        interrupt: Flag,
        colour: bool,
    ) -> Shell<'a> {
        let mut session = crate::new_session(library, &interrupt);
        session.set_interactive(true);
        let (behind_failure, history) = Default::default();
        Shell { session, outbox, queue, behind_failure, interrupt, history, execution_count: 0, colour }
    }

    pub fn serve(mut self, stopping: &AtomicBool) {
        loop {
            let aborting = !self.behind_failure.is_empty();
            let Some(request) = self.behind_failure.pop_front().or_else(|| self.queue.recv().ok()) else { return };
            // An interrupt that came while the kernel was idle is not meant for this request.
            self.interrupt.clear();
            if stopping.load(Ordering::SeqCst) {
                return;
            }
            self.outbox.answer(Channel::Shell, &request, || self.handle(&request, aborting));
            if request.kind == "shutdown_request" {
                return;
            }
        }
    }

    fn handle(&mut self, request: &Request, aborting: bool) -> Option<Value> {
        let code = request.text("code").unwrap_or_default();
        Some(match request.kind.as_str() {
            "execute_request" if aborting => json!({"status": "aborted", "execution_count": self.execution_count}),
            "execute_request" => self.execute(request),
            "complete_request" => self.complete(code, cursor(request, code)),
            "inspect_request" => {
                let help = self.session.inspect(code, cursor(request, code));
                let data = help.as_ref().map_or(json!({}), |help| json!({"text/plain": help}));
                json!({"status": "ok", "found": help.is_some(), "data": data, "metadata": {}})
            }
            "is_complete_request" => match completeness(code) {
                Completeness::Complete => json!({"status": "complete"}),
                Completeness::Incomplete => json!({"status": "incomplete", "indent": "    "}),
                Completeness::Invalid => json!({"status": "invalid"}),
            },
            "history_request" => self.history.reply(request),
            "comm_open" => {
                // There are no comm targets, and the protocol wants such a comm closed at once.
                let content = json!({"comm_id": request.content["comm_id"], "data": {}});
                self.outbox.publish(&request.origin, "comm_close", &content);
                return None;
            }
            _ => return answer_at_once(request, &self.interrupt),
        })
    }

    fn execute(&mut self, request: &Request) -> Value {
        let Some(code) = request.text("code") else {
            let problem = "the request has no `code`";
            let error = json!({"ename": "BadRequest", "evalue": problem, "traceback": [problem]});
            return self.failure(request, error);
        };
        let silent = request.flag("silent", false);
        let store_history = !silent && request.flag("store_history", true);
        self.execution_count += usize::from(store_history);
        let count = self.execution_count;
        if !silent {
            self.outbox.publish(&request.origin, "execute_input", &json!({"code": code, "execution_count": count}));
        }

        let mut cell = Cell::new(self.outbox, &request.origin);
        let outcome = self.session.run_with(&format!("In[{count}]"), code, RunOptions { silent }, &mut |event| {
            if !silent {
                cell.report(event);
            }
        });
        let result = cell.finish();
        if store_history {
            let output = result.as_ref().and_then(|data| data["text/plain"].as_str());
            self.history.record(count, code, output.map(str::to_owned));
        }
        if let Some(data) = result {
            let content = json!({"execution_count": count, "data": data, "metadata": {}});
            self.outbox.publish(&request.origin, "execute_result", &content);
        }
        match outcome {
            Ok(flow) => {
                let quit = matches!(flow, Flow::Quit).then(|| json!({"source": "ask_exit", "keepkernel": false}));
                json!({
                    "status": "ok",
                    "execution_count": count,
                    "payload": Vec::from_iter(quit),
                    "user_expressions": self.user_expressions(request),
                })
            }
            Err(diagnostic) => self.failure(request, error_content(&diagnostic, self.colour)),
        }
    }

    /// The queue is gathered before the reply goes out, so a request sent on seeing the reply is never aborted.
    fn failure(&mut self, request: &Request, mut error: Value) -> Value {
        if !request.flag("silent", false) {
            self.outbox.publish(&request.origin, "error", &error);
            let deadline = Instant::now() + LONGEST_GATHERING;
            if request.flag("stop_on_error", true) {
                while let Ok(waiting) = self.queue.recv_timeout(QUIET) {
                    self.behind_failure.push_back(waiting);
                    if Instant::now() > deadline {
                        self.behind_failure.extend(self.queue.try_iter());
                        break;
                    }
                }
            }
        }
        error["status"] = "error".into();
        error["execution_count"] = self.execution_count.into();
        error
    }

    fn user_expressions(&mut self, request: &Request) -> Map<String, Value> {
        let expressions = request.content["user_expressions"].as_object().into_iter().flatten();
        let mut answer = |code: &Value| match self.session.evaluate(code.as_str().unwrap_or_default()) {
            Ok(shown) => json!({"status": "ok", "data": bundle(&shown), "metadata": {}}),
            Err(diagnostic) => {
                let mut error = error_content(&diagnostic, self.colour);
                error["status"] = "error".into();
                error
            }
        };
        expressions.map(|(name, code)| (name.clone(), answer(code))).collect()
    }

    fn complete(&self, code: &str, cursor: usize) -> Value {
        let found = self.session.complete(code, cursor);
        let code_points = |offset: usize| code.char_indices().take_while(|&(at, _)| at < offset).count();
        let (start, end) = (code_points(found.range.start), code_points(found.range.end));
        let matches: Vec<_> = found.items.iter().map(|item| &item.text).collect();
        let kinds = found.items.iter();
        let kinds = kinds.map(|item| json!({"start": start, "end": end, "text": item.text, "type": item.kind.name()}));
        json!({
            "status": "ok",
            "matches": matches,
            "cursor_start": start,
            "cursor_end": end,
            "metadata": {"_jupyter_types_experimental": kinds.collect::<Vec<_>>()},
        })
    }
}

/// The request's cursor, which Jupyter counts in code points, as a byte offset.
fn cursor(request: &Request, code: &str) -> usize {
    let character = request.count("cursor_pos").and_then(|position| code.char_indices().nth(position));
    character.map_or(code.len(), |(offset, _)| offset)
}

fn error_content(diagnostic: &Diagnostic, colour: bool) -> Value {
    let traceback = diagnostic.render(colour);
    json!({
        "ename": diagnostic.kind_name(),
        "evalue": diagnostic.message(),
        "traceback": traceback.lines().collect::<Vec<_>>(),
    })
}
