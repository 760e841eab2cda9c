"""A saved model: calling new samples against it, and learning from them."""
