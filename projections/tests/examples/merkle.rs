//! The edges of the Merkle tree. Its unit tests compare it with the RFC's definition.

use tollpost_events::checkpoint::TreeHead;
use tollpost_projections::merkle::{Prover, Tree, consistency_subtrees, is_consistent, leaf};

fn head(events: &[&str]) -> TreeHead {
    let tree = Tree::from_iter(events.iter().map(|event| leaf(event)));
    TreeHead { size: tree.size(), root: tree.root() }
}

#[test]
fn a_prover_counts_every_leaf_and_lists_the_chosen() {
    let mut prover = Prover::default();
    [false, true, false, true].into_iter().for_each(|chosen| prover.push(leaf("event"), chosen));
    assert_eq!(prover.tree().size(), 4);
    assert_eq!(prover.chosen(), [1, 3]);
}

/// The examples in section 2.1.3 of RFC 6962.
#[test]
fn consistency_proofs_have_the_nodes_that_the_rfc_lists() {
    assert_eq!(consistency_subtrees(3, 7), [2..3, 3..4, 0..2, 4..7]);
    assert_eq!(consistency_subtrees(6, 7), [4..6, 6..7, 0..4]);
}

#[test]
fn every_tree_extends_the_empty_one_without_a_proof() {
    for new in [head(&[]), head(&["first"]), head(&["first", "second"])] {
        assert!(consistency_subtrees(0, new.size).is_empty());
        assert!(is_consistent(head(&[]), new, &[]));
        assert!(!is_consistent(head(&[]), new, &[leaf("first")]));
    }
}

#[test]
fn a_head_of_no_leaves_must_have_the_root_of_the_empty_tree() {
    assert!(!is_consistent(head(&[]), TreeHead { size: 0, root: leaf("first") }, &[]));
}

#[test]
fn a_smaller_tree_never_extends_a_larger_one_even_with_the_same_root() {
    let old = head(&["first", "second"]);
    assert!(!is_consistent(old, TreeHead { size: 1, ..old }, &[]));
}
