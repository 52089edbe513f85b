"""Networks, likelihoods, priors, and the fitted models that predict from them."""
