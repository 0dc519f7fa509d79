from headwater.compat import adopt

if __name__ == "pendulum":
    adopt(__name__)
