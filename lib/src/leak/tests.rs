//! Verdicts, owners, dominators and chains against naive computations, on random graphs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Verdict;
use super::classify::Classifier;
use super::edges::EdgeTable;
use super::graph::HeapGraph;
use super::mark::{Follow, Thresholds};
use super::ownership::SetLimits;
use super::retained::tests::dominator_of_each_block;
use super::root_edges::RootEdges;
use super::roots::{Root, RootKind};
use super::shortest_path::shortest_path;
use crate::address::RuntimeAddress;
use crate::files::Input;
use crate::format::elf_core::Machine;
use crate::format::elf_core::tests::CoreBuilder;
use crate::heap::Findings;
use crate::heap::blocks::{BlockIndex, RunBuilder};
use crate::process::{Process, Ranges};

const ROOTS_AT: u64 = 0x1000;
const HEAP_AT: u64 = 0x10_0000;
/// The words at the end of a block that can hold pointers.
const SLOTS: usize = 4;

#[derive(Clone, Copy, Debug)]
enum Aim {
    Start,
    Interior,
    /// The start, with a tag in the top bits. A 32-bit word has no room for one, and is interior instead.
    Tagged,
    /// The first byte after the block, which is in none.
    Past,
}

#[derive(Clone, Debug)]
struct Node {
    words: usize,
    /// Whether it is so far from the one before that it starts a run.
    is_far: bool,
    pointers: Vec<(usize, Aim)>,
}

#[derive(Clone, Debug)]
struct Case {
    machine: Machine,
    nodes: Vec<Node>,
    roots: Vec<(usize, Aim)>,
}

#[derive(Debug, PartialEq)]
struct Outcome {
    verdicts: Vec<Verdict>,
    retained: Vec<u64>,
    /// The roots that each block's set names, and whether it is closed.
    owners: Vec<(BTreeSet<usize>, bool)>,
    dominators: Vec<Option<usize>>,
    /// The chain of exact pointers to each block.
    chains: Vec<Vec<u32>>,
}

fn cases() -> impl Strategy<Value = Case> {
    (prop_oneof![7 => 1..120usize, 1 => 250..300usize], 1..=SLOTS).prop_flat_map(|(count, most)| {
        let aim =
            prop_oneof![8 => Just(Aim::Start), 1 => Just(Aim::Interior), 1 => Just(Aim::Tagged), 1 => Just(Aim::Past)];
        let pointers = |most| prop::collection::vec((0..count, aim.clone()), 0..=most);
        let words = prop_oneof![300 => SLOTS..20, 4 => 500..6000usize, 1 => Just(70_000)];
        let node = (words, prop::bool::weighted(0.03), pointers(most));
        let node = node.prop_map(|(words, is_far, pointers)| Node {
            words,
            is_far,
            pointers,
        });
        let machine = prop::sample::select(&[Machine::X86_64, Machine::I386][..]);
        let parts = (machine, prop::collection::vec(node, count), pointers(6));
        parts.prop_map(|(machine, nodes, roots)| Case {
            machine,
            nodes,
            roots,
        })
    })
}

impl Case {
    fn word(&self) -> u64 {
        self.machine.word().width.bytes() as u64
    }

    fn size(&self, node: usize) -> u64 {
        self.nodes[node].words as u64 * self.word()
    }

    fn process(&self) -> (Process, Findings) {
        let (mut runs, mut starts) = (RunBuilder::new(8), Vec::new());
        for (index, node) in self.nodes.iter().enumerate() {
            let gap = if node.is_far { 300 << 10 } else { 8 };
            starts.push((runs.end().0.max(HEAP_AT) + gap).next_multiple_of(8));
            runs.push(RuntimeAddress(starts[index]), self.size(index));
        }
        let values = |pointers: &[(usize, Aim)]| {
            Vec::from_iter(pointers.iter().map(|&(node, aim)| match aim {
                Aim::Start => starts[node],
                Aim::Tagged if self.word() == 8 => starts[node] | 0xbeef << 48,
                // No known kind of interior pointer is odd.
                Aim::Interior | Aim::Tagged => starts[node] + self.size(node) - 1,
                Aim::Past => starts[node] + self.size(node),
            }))
        };
        let builder = CoreBuilder::new(self.machine);
        let mut heap = vec![0; (runs.end().0 - HEAP_AT) as usize];
        for (index, node) in self.nodes.iter().enumerate() {
            let bytes = builder.words(&values(&node.pointers));
            let end = (starts[index] + self.size(index) - HEAP_AT) as usize;
            heap[end - bytes.len()..end].copy_from_slice(&bytes);
        }
        let roots = builder.words(&values(&self.roots));
        let core = builder
            .memory(ROOTS_AT, roots)
            .memory(HEAP_AT, heap)
            .bytes();
        let mut findings = Findings::default();
        findings.blocks = BlockIndex::new(runs.finish());
        let process = Process::from_input(Input::from_bytes("core", core).unwrap());
        (process.unwrap(), findings)
    }

    fn scan(
        &self,
        (process, findings): &(Process, Findings),
        thresholds: Thresholds,
        limits: SetLimits,
    ) -> Outcome {
        let graph = HeapGraph::new(process, findings);
        let edges = EdgeTable::read(&graph, |_| {});
        let classifier = Classifier {
            graph: &graph,
            edges: &edges,
            thresholds,
        };
        let root = |index: u64| {
            let start = ROOTS_AT + index * self.word();
            Root::in_memory(
                index.to_string(),
                RootKind::Mapping,
                start..start + self.word(),
            )
        };
        let roots = RootEdges::read(&graph, (0..self.roots.len() as u64).map(root).collect());
        let ownership = roots.ownership(&edges, thresholds, limits);
        let mut classification =
            classifier.mark_from_roots(&roots.edges_of_parts, &Ranges::default(), false);
        classifier.find_indirect(&mut classification);
        let ids = 0..self.nodes.len();
        let sets = ids.clone().map(|id| ownership.set_of(id));
        Outcome {
            owners: Vec::from_iter(
                sets.map(|set| (ownership.roots_in(set).collect(), ownership.is_closed(set))),
            ),
            dominators: dominator_of_each_block(&edges, &roots),
            chains: Vec::from_iter(
                ids.clone()
                    .map(|id| shortest_path(&edges, Follow::ExactEdges, roots.all().flatten(), id)),
            ),
            verdicts: ids
                .clone()
                .filter_map(|id| classification.verdict(id))
                .collect(),
            retained: Vec::from_iter(
                ids.map(|id| *classification.indirect_bytes.get(&id).unwrap_or(&0)),
            ),
        }
    }

    /// What `pointers` lead to, without going through `avoided`.
    fn closure(
        &self,
        pointers: &[(usize, Aim)],
        follows_ambiguous: bool,
        avoided: &BTreeSet<usize>,
    ) -> BTreeSet<usize> {
        let (mut pending, mut seen) = (pointers.to_vec(), BTreeSet::new());
        while let Some((node, aim)) = pending.pop() {
            let counts = matches!(
                (aim, follows_ambiguous),
                (Aim::Start, _) | (Aim::Interior | Aim::Tagged, true)
            );
            if counts && !avoided.contains(&node) && seen.insert(node) {
                pending.extend(&self.nodes[node].pointers);
            }
        }
        seen
    }

    /// Each block's set must name the first roots that lead to it, and be closed if there are more.
    fn check_owners(&self, outcome: &Outcome, limits: SetLimits) {
        let led_to = Vec::from_iter(
            self.roots
                .iter()
                .map(|&root| self.closure(&[root], true, &BTreeSet::new())),
        );
        for (node, (named, is_closed)) in outcome.owners.iter().enumerate() {
            let all =
                Vec::from_iter((0..self.roots.len()).filter(|&root| led_to[root].contains(&node)));
            assert!(named.iter().eq(&all[..named.len()]), "{named:?} of {all:?}");
            assert_eq!(*is_closed, named.len() < all.len());
            assert!((limits.roots_after_work.min(all.len())..=limits.roots).contains(&named.len()));
        }
    }

    /// A block's dominators are those without which no root leads to it. The immediate one is the
    /// one of them that dominates the fewest.
    fn check_dominators(&self, outcome: &Outcome) {
        let kept = self.closure(&self.roots, true, &BTreeSet::new());
        let mut kept_without = Vec::from_iter(
            (0..self.nodes.len()).map(|node| self.closure(&self.roots, true, &[node].into())),
        );
        // Nothing is kept without the node above all roots.
        kept_without.push(BTreeSet::new());
        for root in 0..self.roots.len() {
            let others = [&self.roots[..root], &self.roots[root + 1..]].concat();
            kept_without.push(self.closure(&others, true, &BTreeSet::new()));
        }
        let top = self.nodes.len();
        for node in 0..top {
            let dominators = (0..kept_without.len())
                .filter(|&other| other != node && !kept_without[other].contains(&node));
            // Of those that dominate the same blocks, a block is below a root, and a root below the top.
            let nearest = dominators
                .max_by_key(|&other| (kept_without[other].len(), other < top, other != top));
            assert_eq!(
                outcome.dominators[node],
                nearest.filter(|_| kept.contains(&node)),
                "block {node}"
            );
        }
    }

    /// The chain to a reachable block must be one of exact pointers from a root, and none shorter.
    fn check_chains(&self, outcome: &Outcome) {
        let exact_targets = |pointers: &[(usize, Aim)]| {
            let exact = pointers.iter().filter(|(_, aim)| matches!(aim, Aim::Start));
            BTreeSet::from_iter(exact.map(|&(node, _)| node))
        };
        let (mut level, mut seen, mut length) = (exact_targets(&self.roots), BTreeSet::new(), 1);
        while !level.is_empty() {
            for &node in &level {
                let chain = &outcome.chains[node];
                assert_eq!((chain.len(), chain.last()), (length, Some(&(node as u32))));
                let mut pointers = &self.roots;
                for &link in chain {
                    assert!(
                        exact_targets(pointers).contains(&(link as usize)),
                        "{chain:?}"
                    );
                    pointers = &self.nodes[link as usize].pointers;
                }
            }
            seen.extend(level.iter().copied());
            let next = level
                .iter()
                .flat_map(|&node| exact_targets(&self.nodes[node].pointers));
            level = next.filter(|node| !seen.contains(node)).collect();
            length += 1;
        }
    }

    fn check_verdicts(&self, outcome: &Outcome) {
        let reachable = self.closure(&self.roots, false, &BTreeSet::new());
        let kept = self.closure(&self.roots, true, &BTreeSet::new());
        let nodes = 0..self.nodes.len();
        let below = |node| self.closure(&[(node, Aim::Start)], true, &kept);
        let below = Vec::from_iter(nodes.clone().map(below));
        let has = |node: usize, verdict| outcome.verdicts[node] == verdict;
        for node in nodes.clone() {
            let above = Vec::from_iter(nodes.clone().filter(|&at| below[at].contains(&node)));
            if reachable.contains(&node) {
                assert!(has(node, Verdict::Reachable));
            } else if kept.contains(&node) {
                assert!(has(node, Verdict::Possible));
            } else if above.iter().all(|other| below[node].contains(other)) {
                // Nothing outside its own cycle leads to it.
                let count = |verdict| above.iter().filter(|&&at| has(at, verdict)).count();
                assert_eq!(count(Verdict::Definite), 1);
                assert_eq!(count(Verdict::Indirect), above.len() - 1);
            } else {
                assert!(has(node, Verdict::Indirect));
            }
        }
        let indirect = nodes.filter(|&node| has(node, Verdict::Indirect));
        let bytes: u64 = indirect.map(|node| self.size(node)).sum();
        assert_eq!(outcome.retained.iter().sum::<u64>(), bytes);
    }
}

static POOLS: LazyLock<[ThreadPool; 2]> = LazyLock::new(|| {
    [1, 4].map(|threads| (ThreadPoolBuilder::new().num_threads(threads).build()).unwrap())
});

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 96,
        rng_seed: proptest::test_runner::RngSeed::Fixed(16),
        ..ProptestConfig::default()
    })]

    #[test]
    fn verdicts_owners_dominators_and_chains_are_the_naive_ones_however_the_work_is_done(
        case in cases(),
        id_order in 1..12usize,
        shortcuts in 1..20usize,
        (roots, work) in (2..8usize, 0..1000usize),
    ) {
        let process = case.process();
        let limits = SetLimits { roots, work, roots_after_work: 2 };
        let plain = case.scan(&process, Thresholds { id_order: usize::MAX, shortcuts: usize::MAX }, limits);
        case.check_verdicts(&plain);
        case.check_owners(&plain, limits);
        case.check_dominators(&plain);
        case.check_chains(&plain);
        for pool in &*POOLS {
            let tuned = pool.install(|| case.scan(&process, Thresholds { id_order, shortcuts }, limits));
            prop_assert_eq!(&tuned, &plain);
        }
    }
}
