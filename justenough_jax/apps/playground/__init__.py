"""A live page on which a small network trains, by our own backward pass. It needs Bokeh."""
