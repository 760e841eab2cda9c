"""One module for each source of counts. `covmodel.inputs.counts.formats` lists them, and says how to add one."""
