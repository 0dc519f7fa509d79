from headwater.define.aliases import adopt

if __name__ == "pendulum":
    adopt(__name__)
