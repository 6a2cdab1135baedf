# DevStack plugin: enable_plugin rp-weigher <git URL of this repository>

if [[ "$1" == stack && "$2" == install ]]; then
    setup_develop "$DEST/rp-weigher"
elif [[ "$1" == stack && "$2" == post-config ]]; then
    iniset "$NOVA_CONF" filter_scheduler weight_classes \
        nova.scheduler.weights.all_weighers,rp_weigher.all_weighers
fi
