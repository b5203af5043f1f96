"""The lecture's homework: write backprop yourself, and have it marked a step at a time."""
