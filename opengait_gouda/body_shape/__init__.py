"""A branch that infers 3-D body shape from silhouettes, after the supplement of Zhu et al., arXiv:2212.09042."""
