"""Policy trees: the class, its rule and its solvers."""

from welmax_policies.tree.policy_class import Tree

__all__ = ["Tree"]
