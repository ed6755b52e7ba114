package tags

// Keys returns every key, in the order of the reference page.
func Keys() []keySpec { return table }
