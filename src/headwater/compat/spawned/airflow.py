from headwater.compat import adopt

if __name__ == "airflow":
    adopt(__name__)
