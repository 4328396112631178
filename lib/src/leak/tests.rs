//! The marker against a naive one, on random graphs.

use std::collections::BTreeSet;
use std::sync::LazyLock;

use proptest::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Verdict;
use super::classify::Classifier;
use super::graph::HeapGraph;
use super::mark::Thresholds;
use super::roots::{Root, RootStorage};
use crate::address::RuntimeAddress;
use crate::files::Input;
use crate::format::elf_core::Machine;
use crate::format::elf_core::tests::CoreBuilder;
use crate::heap::blocks::{BlockIndex, RunBuilder};
use crate::heap::{Findings, Tally, WALKERS};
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
    held: Vec<Tally>,
    retained: Vec<u64>,
}

fn cases() -> impl Strategy<Value = Case> {
    (1..200usize, 1..=SLOTS).prop_flat_map(|(count, most)| {
        let aim =
            prop_oneof![8 => Just(Aim::Start), 1 => Just(Aim::Interior), 1 => Just(Aim::Tagged), 1 => Just(Aim::Past)];
        let pointers = |most| prop::collection::vec((0..count, aim.clone()), 0..=most);
        let words = prop_oneof![60 => SLOTS..20, 1 => 500..6000usize];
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

    fn mark(&self, (process, findings): &(Process, Findings), thresholds: Thresholds) -> Outcome {
        let graph = HeapGraph::new(process, WALKERS[0], findings);
        let classifier = Classifier {
            graph: &graph,
            thresholds,
            progress: &|_| {},
        };
        let root = |index| Root {
            name: String::new(),
            storage: RootStorage::Memory(
                ROOTS_AT + index * self.word()..ROOTS_AT + (index + 1) * self.word(),
            ),
        };
        let roots = Vec::from_iter((0..self.roots.len() as u64).map(root));
        let mut classification = classifier.mark_from_roots(&roots, &Ranges::default(), false);
        classifier.find_indirect(&mut classification);
        let ids = 0..self.nodes.len();
        Outcome {
            verdicts: ids
                .clone()
                .filter_map(|id| classification.verdict(id))
                .collect(),
            retained: Vec::from_iter(
                ids.map(|id| *classification.retained_bytes.get(&id).unwrap_or(&0)),
            ),
            held: classification.held_by_root,
        }
    }

    /// What `pointers` lead to, without going through `avoided`.
    fn closure(
        &self,
        pointers: &[(usize, Aim)],
        follows_weak: bool,
        avoided: &BTreeSet<usize>,
    ) -> BTreeSet<usize> {
        let (mut pending, mut seen) = (pointers.to_vec(), BTreeSet::new());
        while let Some((node, aim)) = pending.pop() {
            let counts = matches!(
                (aim, follows_weak),
                (Aim::Start, _) | (Aim::Interior | Aim::Tagged, true)
            );
            if counts && !avoided.contains(&node) && seen.insert(node) {
                pending.extend(&self.nodes[node].pointers);
            }
        }
        seen
    }

    fn check(&self, outcome: &Outcome) {
        let mut reachable = BTreeSet::new();
        for (root, held) in self.roots.iter().zip(&outcome.held) {
            let new = self.closure(&[*root], false, &reachable);
            let tally: Tally = new.iter().map(|&node| Tally::one(self.size(node))).sum();
            assert_eq!(*held, tally);
            reachable.extend(new);
        }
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
    #[test]
    fn verdicts_are_those_of_a_naive_marker_however_the_work_is_shared(
        case in cases(),
        parallel in 0..200usize,
        address_order in 1..400usize,
    ) {
        let process = case.process();
        let alone = case.mark(&process, Thresholds { parallel: usize::MAX, address_order: usize::MAX });
        case.check(&alone);
        for pool in &*POOLS {
            let together = pool.install(|| case.mark(&process, Thresholds { parallel, address_order }));
            prop_assert_eq!(&together, &alone);
        }
    }
}
