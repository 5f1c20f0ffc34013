# This loader has no state_dict, so a resumed run starts its epoch's data again.
_target_: torch.utils.data.DataLoader
_partial_: true
batch_size: ${batch_size}
