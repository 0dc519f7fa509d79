from headwater.compat import adopt

if __name__ == "dagster":
    adopt(__name__)
