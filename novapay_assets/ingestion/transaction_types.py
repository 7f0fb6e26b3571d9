"""The types of transaction, each with its sign in the books. A record of any other type is held with E01."""

# 1 is income, -1 is money given back, and 0 leaves `net_eur` as it is. A sign never changes once it is used.
SIGNS = {
    "payment": 1,
    "refund": -1,
}
