"""Routes records as a first batch does."""

from novapay_assets.books import pricing, rules
from novapay_assets.books.routing import router
from novapay_assets.books.tables import SILVER
from novapay_assets.reference.tables import MERCHANTS
from novapay_assets.settings import Fx
from novapay_assets_tests.frames import bronze, frame, quotes

RATES = {"USD": "0.8125"}


def judge(spark, records, restating=()):
    keyed = router.keyed(router.new_candidates(bronze(spark, records)), "Europe/Paris")
    examined = router.examine(
        keyed,
        frame(spark, MERCHANTS, [{"merchant_id": "m1", "merchant_name": "Listed"}]),
        pricing.rates_for(keyed, quotes(spark, ("USD", "2025-03-14", RATES["USD"])), Fx()),
        router.contested(keyed, frame(spark, SILVER, [])),
        ["EUR", "USD", "GBP"],
        rules.CODES,
    )
    plain, doubtful = router.split(spark.createDataFrame(examined.toArrow(), examined.schema))
    judged = router.judge(doubtful, restating)
    return judged.unionByName(plain.withColumn("codes", plain["broken"]).select(judged.columns))
