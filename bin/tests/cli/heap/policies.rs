//! Groups, cross tables, series and explanations.

use serde_json::json;

use super::*;

const SERIES: &str = "gperftools.0001.heap gperftools.0002.heap gperftools.0003.heap";

fn with_policy(policy: &str, arguments: &str) -> Value {
    let scratch = sample();
    scratch.write("policy", policy);
    report(&scratch, &format!("{arguments} --policy policy"))
}

#[test]
fn the_first_rule_wins_names_repeat_and_the_rest_stays_visible() {
    let report = with_policy(
        "heap profile policy: POLICY_DEEP_2\n\
         # A pattern may span frames, and must match them all.\n\
         never   malloc  store::put\n\
         mapped  mmap    .*\n\
         big     malloc  store::put image::decode main .*\n\
         late    malloc  .*image::.*\n\
         big     malloc  text::intern main.*\n\
         total   optional optional\n",
        GPERFTOOLS,
    );
    let names: Vec<_> = report["groups"]
        .as_array()
        .unwrap()
        .iter()
        .map(|row| &row["name"])
        .collect();
    assert_eq!(names, ["never", "mapped", "big", "late", "(unmatched)"]);
    assert_eq!(*group(&report, "big"), IMAGES + INTERNED);
    assert_eq!(*group(&report, "(unmatched)"), NETWORK);
    assert_eq!(report["figures"], json!([{"name": "total", "value": null}]));
    assert_warns(
        &report,
        "unused-rule",
        "`never` (line 3), `mapped` (line 4), `late` (line 6)",
    );
}

#[test]
fn cpu_samples_count_as_malloc() {
    let report = with_policy("network malloc .*net::.*", "gperftools.cpu");
    assert_eq!(
        named(&report["groups"], "network")["total"],
        report["total"]
    );
}

#[test]
fn a_rule_far_down_a_long_policy_still_matches_in_order() {
    let mut policy: String = (0..150)
        .map(|n| format!("g{n} malloc .*step{n}_.*\n"))
        .collect();
    policy += "rest malloc (?!.*image).*put.*\nput malloc .*put.*\n";
    let report = with_policy(&policy, GPERFTOOLS);
    assert_eq!(
        (group(&report, "rest"), group(&report, "put")),
        (&NETWORK.into(), &IMAGES.into())
    );
}

#[test]
fn the_example_policies_classify_the_sample() {
    let scratch = sample();
    let by = |policy| report(&scratch, &format!("jemalloc.heap --policy {policy}"));
    assert_eq!(*group(&by("components.policy"), "network"), NETWORK);
    assert_eq!(*group(&by("sources.json"), "store"), IMAGES + NETWORK);
    assert_eq!(*group(&by("sources.json"), "app"), INTERNED);

    let rows = "heap profile: 2: 12 [2: 12] @ heapprofile\n1: 4 [1: 4] @ 0x11 0x21\n1: 8 [1: 8] @ 0x11 0x31\n";
    scratch.write("dump", rows);
    scratch.write("names", "10 8 std::allocator<char>::allocate(int)\n20 8 std::__cxx11::basic_string<char>::append(char)\n30 8 std::vector<int>::resize(int)\n");
    let report = report(&scratch, "dump --perf-map names --policy purpose.policy");
    assert_eq!(
        (group(&report, "strings"), group(&report, "containers")),
        (&4.into(), &8.into())
    );
}

#[test]
fn two_policies_cross() {
    let report = with_policy(
        "stored malloc store::.*\ndirect malloc .*",
        &format!("{GPERFTOOLS} --policy components.policy"),
    );
    let expected = json!({
        "rows": ["images", "network", "text", "(unmatched)"],
        "columns": ["stored", "direct"],
        "values": [[IMAGES, 0], [NETWORK, 0], [0, INTERNED], [0, 0]],
    });
    assert_eq!(report["cross"], expected);
}

#[test]
fn a_series_gives_each_group_over_time() {
    let (scratch, arguments) = (sample(), format!("{SERIES} --policy components.policy"));
    let series = &report(&scratch, &arguments)["series"];
    assert_eq!(
        named(&series["groups"], "text")["values"],
        json!([0, 17 * 64, INTERNED])
    );
    (scratch
        .gmonfix(&format!("report {arguments} --format csv"))
        .ok())
    .prints("dump,time,images,network,text,(unmatched)\ngperftools.0001.heap,,90112,0,0,0\n");
    scratch
        .gmonfix(&format!("report {arguments}"))
        .ok()
        .prints("90,112 B  163,840 B  163,840 B  images");
}

#[test]
fn a_long_series_is_in_the_order_of_the_numbers_of_its_dumps() {
    let scratch = sample();
    for number in 1..=10 {
        let dump = if number < 10 {
            "gperftools.0001.heap"
        } else {
            GPERFTOOLS
        };
        scratch.write(&format!("d.{number}"), scratch.read(dump));
    }
    let series = "report d.1 d.10 d.2 d.3 d.4 d.5 d.9 --policy components.policy";
    let text = scratch.gmonfix(series).ok();
    text.prints("#1  d.1\n#2  d.2\n#4  d.4\n#5  d.5\n#7  d.10\n")
        .prints("+87,168 B  90,112 B  90,112 B  90,112 B  90,112 B  177,280 B  (all groups)\n");
    let csv = scratch.gmonfix(&format!("{series} --format csv")).ok();
    csv.prints("d.9,,90112,0,0,0\nd.10,,163840,10240,3200,0\n");
}

#[test]
fn explain_shows_the_largest_stacks_and_their_rules() {
    let policy = "all malloc .*net::.*\nall malloc .*image::.*";
    let stacks = &with_policy(policy, &format!("{GPERFTOOLS} --explain all"))["explain"]["stacks"];
    assert_eq!(
        stacks[0]["rule"],
        json!({"line": 2, "text": "all malloc .*image::.*"})
    );
    assert_eq!(stacks[0]["frames"][1], "image::decode");
    assert_eq!(stacks[1]["total"]["inuse_space"], NETWORK);
    let unknown = format!("report {GPERFTOOLS} --policy components.policy --explain netwrk");
    sample()
        .gmonfix(&unknown)
        .exits(1)
        .says("--explain takes network,");
}

#[test]
fn a_bad_rule_is_named_by_line_and_column() {
    let scratch = sample();
    let json = |rule| format!("{{\"rules\": [\n  {{\"name\": \"a\", {rule}}}\n]}}");
    for (policy, message) in [
        (
            "\n  größe malloc .*(open".into(),
            "line 2, column 18: this `(` is never closed",
        ),
        (
            "a mallok .*".into(),
            "line 1, column 3: `mallok` is not a region type",
        ),
        (
            "a malloc".into(),
            "line 1, column 9: the pattern is missing",
        ),
        ("# nothing".into(), "it has no rules"),
        (
            json(r#""allocator": "mmap", "stacktrace": "\\.\u00e9[""#),
            "line 2, column 62: this `[`",
        ),
        (
            json(r#""stacktrace": ".*""#),
            "line 2, column 3: this rule has no `allocator`",
        ),
        (json("oops"), "line 2, column 17: not a JSON policy"),
        (
            "a malloc .*\n".repeat(10_001),
            "it has more rules than the limit",
        ),
    ] {
        scratch.write("policy", policy);
        let run = scratch.gmonfix(&format!("report {GPERFTOOLS} --policy policy"));
        run.exits(1).says(&format!("policy: {message}"));
    }
}

#[test]
fn a_misspelt_key_is_pointed_out() {
    let policy = r#"{"rules": [{"name": "a", "allocator": "malloc", "stackfuncton": "x"}]}"#;
    assert_warns(
        &with_policy(policy, GPERFTOOLS),
        "unknown-key",
        "stackfuncton",
    );
}

#[test]
fn runaway_backtracking_ends_in_an_error_that_names_the_rule() {
    let scratch = sample();
    scratch.write(
        "policy",
        r"slow malloc (.*)(.*)(.*)(.*)(.*)(.*)(.*)\1\2\3\4\5\6\7(?<!\d)(?<!t)",
    );
    let run = scratch.gmonfix(&format!("report {GPERFTOOLS} --policy policy"));
    run.exits(1).says("policy: line 1: the pattern backtracks");
}

#[test]
fn a_groups_name_stays_text() {
    let scratch = sample();
    scratch.write("policy", "=1+1\x1b[2J malloc .*");
    let run = |format| {
        scratch
            .gmonfix(&format!(
                "report {GPERFTOOLS} --policy policy --format {format}"
            ))
            .ok()
    };
    run("csv").prints("\n'=1+1");
    run("text").prints(r"=1+1\u{1b}[2J");
}
