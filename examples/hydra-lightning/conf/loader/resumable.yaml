_target_: loaders.ResumableLoader
_partial_: true
batch_size: ${batch_size}
