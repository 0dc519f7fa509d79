from headwater.define.aliases import adopt

if __name__ == "airflow":
    adopt(__name__)
