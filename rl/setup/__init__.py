"""Opening a trainable model together with its learner."""
