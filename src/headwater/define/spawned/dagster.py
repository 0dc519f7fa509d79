from headwater.define.aliases import adopt

if __name__ == "dagster":
    adopt(__name__)
