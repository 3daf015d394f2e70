"""84.51°'s Complete Journey: each product sold, with coupons and campaigns."""

from habitus.datasets.groceries import package_table
from habitus.datasets.public.recipe import Fingerprint, Recipe

TABLES = (
    "transactions",
    "products",
    "campaigns",
    "campaign_descriptions",
    "coupon_redemptions",
    "demographics",
)
EVENTS = """
    SELECT
        household_id AS user, transaction_timestamp AS time, 'store' AS source,
        'purchase' AS action, product_id::VARCHAR AS item, product_category AS category,
        sales_value AS value
    FROM raw_transactions LEFT JOIN raw_products USING (product_id)
    UNION ALL
    SELECT
        household_id, redemption_date, 'coupon', 'redeem', 'coupon_' || coupon_upc,
        campaign_type, NULL
    FROM raw_coupon_redemptions JOIN raw_campaign_descriptions USING (campaign_id)
    UNION ALL
    SELECT
        household_id, start_date, 'campaign', 'receive', 'campaign_' || campaign_id,
        campaign_type, NULL
    FROM raw_campaigns JOIN raw_campaign_descriptions USING (campaign_id)
"""
USERS = "SELECT * RENAME (household_id AS user) FROM raw_demographics"

RECIPE = Recipe(
    read=lambda _: {name: package_table(name) for name in TABLES},
    queries={"events": EVENTS, "users": USERS},
    expected=Fingerprint(2_469, 1_477_998, "286a58d949f3b94a"),
)
