"""Markov chain Monte Carlo: two samplers over immutable states, and a run that stops once the chains mix."""
