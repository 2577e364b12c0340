"""Diagonal-covariance Gaussian mixtures: statistics, EM, UBM training, MAP adaptation and scoring."""
