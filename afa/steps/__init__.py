"""The steps of the method, one file each, named as their stages. `afa.graph` orders them."""
