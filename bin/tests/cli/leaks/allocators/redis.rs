//! Debian's redis-server, which is stripped and uses jemalloc.

use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::stacks::{EVERY_STACK, definite_groups};
use crate::harness::Scratch;
use crate::leaks::{rows, scan};

/// A module whose command loses a block on line 7. Debian has no `redismodule.h`, so the module asks
/// for the server's functions as that header would.
const MODULE: &str = r#"#include <string.h>
static void *(*allocate)(size_t);
static int (*reply)(void *, long long);
static int (*add_command)(void *, const char *, void *, const char *, int, int, int);
static void (*set_attributes)(void *, const char *, int, int);
static int lose(void *context, void **arguments, int count) {
    memset(allocate(700), 'x', 700);
    return reply(context, 1);
}
int RedisModule_OnLoad(void *context) {
    int (*get)(const char *, void *) = *(void **)context;
    get("RedisModule_Alloc", &allocate);
    get("RedisModule_ReplyWithLongLong", &reply);
    get("RedisModule_CreateCommand", &add_command);
    get("RedisModule_SetModuleAttribs", &set_attributes);
    set_attributes(context, "leaky", 1, 1);
    return add_command(context, "lose", lose, "", 0, 0, 0);
}
"#;

/// A program that runs until this is dropped.
struct Background(Child);

impl Background {
    fn start(scratch: &Scratch, command: &str) -> Self {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("exec env {command}")]);
        Self(
            shell
                .current_dir(scratch.path(""))
                .stdout(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }

    fn scan(&self, scratch: &Scratch) -> Value {
        scan(scratch, &format!("--pid {}", self.0.id()))
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

#[test]
#[ignore = "second tier: needs GCC and redis-server"]
fn the_heap_hook_gives_the_line_at_which_a_module_leaks() {
    let scratch = Scratch::new();
    scratch.write("leaky.c", MODULE);
    let script = "gcc -O1 -g -shared -fPIC leaky.c -o leaky.so
        gmonfix leaks -o answer.json -- redis-server --port 0 --unixsocket socket --save '' --loadmodule ./leaky.so &
        until redis-cli -s socket ping; do sleep 0.05; done
        redis-cli -s socket -r 25 lose; redis-cli -s socket -r 25 set key value; redis-cli -s socket shutdown; wait $!";
    scratch.shell(script).ok();
    let answer: Value = serde_json::from_slice(&scratch.read("answer.json")).unwrap();
    let groups = answer["groups"].as_array().unwrap().iter();
    let lost = Vec::from_iter(groups.filter(|it| it["verdict"] == "definite"));
    assert!(
        lost.iter()
            .all(|it| it["stack"].to_string().contains("lose (leaky.c:7)")),
        "{lost:#?}"
    );
    assert_eq!(answer["summary"]["definite"]["bytes"], 25 * 700);
}

/// Starts a server that listens only on `socket` in the scratch folder.
fn start_server(scratch: &Scratch, settings: &str, options: &str) -> Background {
    let command =
        format!("{settings} redis-server --port 0 --unixsocket socket --save '' {options}");
    let server = Background::start(scratch, &command);
    scratch
        .shell("until redis-cli -s socket ping; do sleep 0.05; done")
        .ok();
    server
}

#[test]
#[ignore = "second tier: needs redis-server"]
fn a_server_under_load_has_no_leak() {
    let scratch = Scratch::new();
    let server = start_server(&scratch, "", "");
    let benchmark =
        "redis-benchmark -s socket -q -n 2000 -r 5000 -P 16 -t set,lpush,lpop,sadd,spop,hset,zadd";
    scratch.shell(benchmark).ok();
    let _load = Background::start(&scratch, &format!("{benchmark} -l"));
    for _ in 0..10 {
        let answer = server.scan(&scratch);
        assert_eq!(answer["allocator"], "jemalloc");
        assert_eq!(definite_groups(&answer), [&Value::Null; 0]);
        assert!(answer["summary"]["reachable"]["blocks"].as_u64().unwrap() > 10_000);
    }
}

#[test]
#[ignore = "second tier: needs gcc and redis-server"]
fn a_leak_in_a_module_is_traced_to_its_line() {
    let scratch = Scratch::new();
    scratch.write("leaky.c", MODULE);
    scratch
        .shell("gcc -g -shared -fPIC leaky.c -o leaky.so")
        .ok();
    let server = start_server(&scratch, EVERY_STACK, "--loadmodule ./leaky.so");
    scratch.shell("redis-cli -s socket -r 100 lose").ok();
    let answer = server.scan(&scratch);
    let [group] = definite_groups(&answer)[..] else {
        panic!("not one group: {}", answer["groups"]);
    };
    assert!(
        rows(&group["stack"]).contains(&"lose (leaky.c:7)".into()),
        "{group}"
    );
    // The server's buffers keep stale addresses, which some of the blocks get again.
    assert!(
        (80..=100).contains(&group["blocks"].as_u64().unwrap()),
        "{group}"
    );
}
