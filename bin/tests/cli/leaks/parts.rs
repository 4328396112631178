//! The parts of a process's memory, against the kernel's figures.

use serde_json::Value;

use super::fresh::Running;
use super::rows;
use crate::harness::Scratch;

/// What the kernel counts as the process's own memory: anonymous, shared without a file, and in swap.
pub(super) fn resident_bytes(running: &Running) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", running.pid())).unwrap();
    let kibibytes = status.lines().filter_map(|line| {
        let (name, value) = line.split_once(':')?;
        let number = value.trim().strip_suffix(" kB")?.parse::<u64>().ok();
        number.filter(|_| ["RssAnon", "RssShmem", "VmSwap"].contains(&name))
    });
    kibibytes.sum::<u64>() << 10
}

/// The bytes of the part of the other memory that has `name`.
pub(super) fn other_bytes(answer: &Value, name: &str) -> u64 {
    let part = rows(&answer["other"]).iter().find(|it| it["name"] == name);
    part.map_or(0, |it| it["bytes"].as_u64().unwrap())
}

/// Runs `script`, and returns its scan after checking that the parts are the kernel's figure within 2%.
#[track_caller]
fn scan_that_adds_up(scratch: &Scratch, script: &str) -> Value {
    scratch.write("start", script);
    let running = Running::start(scratch, "sh start");
    running.wait_until_asleep();
    let before = resident_bytes(&running);
    let answer = running.scan(scratch);
    let after = resident_bytes(&running);
    let figure = |name: &str| answer["memory"][name].as_u64().unwrap();
    let other: u64 = (rows(&answer["other"]).iter())
        .map(|it| it["bytes"].as_u64().unwrap())
        .sum();
    assert_eq!(other, figure("other"));
    let sum = figure("live") + figure("free") + other;
    let (least, most) = (before.min(after), before.max(after));
    assert!(
        (least - least / 50..=most + most / 50).contains(&sum),
        "{sum} for {before} to {after}: {}",
        answer["other"]
    );
    assert_eq!(other_bytes(&answer, "mappings that nothing points to"), 0);
    answer
}

#[test]
#[ignore = "second tier: needs redis-server and nginx"]
fn the_parts_of_servers_add_up() {
    let scratch = Scratch::new();
    let redis = "(until redis-cli -s socket ping >log 2>&1; do kill -0 $$ || exit; sleep 0.05; done
        redis-benchmark -s socket -n 50000 -P 100 -r 1000000 -d 200 -t set >log; echo ready) &
        exec redis-server --port 0 --unixsocket socket --save '' --logfile log";
    scan_that_adds_up(&scratch, redis);
    let configuration =
        "daemon off; master_process off; pid pid; events { worker_connections 10000; }
        http { access_log off; server { listen unix:nginx.socket; } }";
    scratch.write("nginx.conf", configuration);
    let nginx = r#"(until [ -s pid ]; do kill -0 $$ || exit; sleep 0.05; done; echo ready) &
        exec /usr/sbin/nginx -p "$PWD" -c nginx.conf -e log"#;
    scan_that_adds_up(&scratch, nginx);
}

#[test]
#[ignore = "second tier: needs Debian's python3"]
fn pythons_own_heap_is_measured_and_the_advice_removes_it() {
    let scratch = Scratch::new();
    // A `float` takes 32 bytes.
    let python = "/usr/bin/python3 -c 'kept = [n + 0.5 for n in range(1 << 19)]; print(\"ready\", flush=True); input()'";
    let answer = scan_that_adds_up(&scratch, &format!("exec {python}"));
    assert!(
        (16 << 20..19 << 20).contains(&other_bytes(&answer, "CPython's own heap")),
        "{}",
        answer["other"]
    );
    assert!(
        answer["conclusion"]
            .as_str()
            .unwrap()
            .contains("PYTHONMALLOC=malloc")
    );
    let answer = scan_that_adds_up(&scratch, &format!("PYTHONMALLOC=malloc exec {python}"));
    assert!(!answer["conclusion"].as_str().unwrap().contains("CPython"));
}

#[test]
#[ignore = "second tier: needs a JDK"]
fn the_heap_of_a_jvm_is_its_largest_part() {
    let scratch = Scratch::new();
    let source = r#"class App { static byte[] kept = new byte[100 << 20];
        public static void main(String[] a) throws Exception { System.out.println("ready"); System.in.read(); } }"#;
    scratch.write("App.java", source);
    let answer = scan_that_adds_up(&scratch, "exec java -Xint -XX:-UsePerfData App.java");
    assert_eq!(answer["other"][0]["name"], "the JVM's heap and mappings");
    assert!(answer["other"][0]["bytes"].as_u64() > Some(100 << 20));
}
