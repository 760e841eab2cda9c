"""Target blocks: their store, their device, and map and reduce over them."""
