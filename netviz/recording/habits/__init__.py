"""What the loop and the model are seen to do, which `netviz check` judges later."""
