"""The dataset service: datasets, their items and versions, and files of them."""
