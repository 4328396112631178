//! Stacks as a tree of bounded size.

use serde::Serialize;

use crate::export::folded::Folded;
use crate::report::Number;

/// The narrower ones are far below a pixel wide.
const MOST_NODES: usize = 100_000;

/// The nodes by column, each before its children.
#[derive(Serialize)]
pub(super) struct Flames {
    name: Vec<u32>,
    depth: Vec<usize>,
    value: Vec<Number>,
    /// In the baseline; empty where no node has any.
    old: Vec<Number>,
    /// Of all stacks, those that are left out too.
    total: Number,
}

struct Node {
    name: u32,
    depth: usize,
    values: [i64; 2],
}

impl Flames {
    /// `scale` is how many of the stacks' units make one of the report's.
    pub(super) fn new(folded: &Folded<'_>, scale: f64) -> Self {
        // The stacks are sorted, so each shares the most that it can with the one before.
        let (mut nodes, mut path) = (Vec::<Node>::new(), Vec::<usize>::new());
        for (stack, values) in &folded.stacks {
            let pairs = path.iter().zip(stack);
            path.truncate(
                pairs
                    .take_while(|&(&node, &name)| nodes[node].name == name)
                    .count(),
            );
            for (depth, &name) in stack.iter().enumerate().skip(path.len()) {
                path.push(nodes.len());
                let values = [0; 2];
                nodes.push(Node {
                    name,
                    depth,
                    values,
                });
            }
            for &node in &path {
                nodes[node].values[0] += values[0];
                nodes[node].values[1] += values[1];
            }
        }
        // A node is no wider than its parent and comes after it, so the widest make a tree.
        let mut kept: Vec<usize> = (0..nodes.len()).collect();
        kept.retain(|&node| nodes[node].values[0] > 0);
        if kept.len() > MOST_NODES {
            kept.select_nth_unstable_by_key(MOST_NODES, |&node| (-nodes[node].values[0], node));
            kept.truncate(MOST_NODES);
            kept.sort_unstable();
        }
        let number = |value: i64| Number(value as f64 / scale);
        let has_old = nodes.iter().any(|node| node.values[1] > 0);
        let kept = || kept.iter().map(|&node| &nodes[node]);
        let values = |side: usize| kept().map(move |node| number(node.values[side]));
        Self {
            name: kept().map(|node| node.name).collect(),
            depth: kept().map(|node| node.depth).collect(),
            value: values(0).collect(),
            old: values(1).filter(|_| has_old).collect(),
            total: number(folded.stacks.values().map(|at| at[0]).sum()),
        }
    }
}
