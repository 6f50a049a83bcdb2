# PIPELINE DEFINITION
# Name: wildtally-season
# Description: Retrain if labels are new, count what the champion has not counted, and publish the totals.
# Inputs:
#    cpus: str [Default: '4']
#    gpus: int [Default: 0.0]
#    image: str [Default: 'wildtally:0.1.0']
#    node_selector: dict [Default: {}]
#    output_uri: str [Default: '']
#    overrides: str [Default: '']
#    season: str [Default: '']
#    secret: str [Default: 'wildtally']
#    study_uri: str
#    tolerations: list [Default: []]
components:
  comp-check-season:
    executorLabel: exec-check-season
    inputDefinitions:
      parameters:
        run_id:
          parameterType: STRING
  comp-choose-settings:
    executorLabel: exec-choose-settings
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        chosen:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-condition-1:
    dag:
      tasks:
        wildtally-train:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-wildtally-train
          inputs:
            parameters:
              cpus:
                componentInputParameter: pipelinechannel--cpus
              from_champion:
                runtimeValue:
                  constant: true
              gpus:
                componentInputParameter: pipelinechannel--gpus
              image:
                componentInputParameter: pipelinechannel--image
              node_selector:
                componentInputParameter: pipelinechannel--node_selector
              output_uri:
                componentInputParameter: pipelinechannel--find-labels-Output
              overrides:
                componentInputParameter: pipelinechannel--overrides
              secret:
                componentInputParameter: pipelinechannel--secret
              study_uri:
                componentInputParameter: pipelinechannel--study_uri
              tolerations:
                componentInputParameter: pipelinechannel--tolerations
          taskInfo:
            name: wildtally-train
    inputDefinitions:
      parameters:
        pipelinechannel--cpus:
          parameterType: STRING
        pipelinechannel--find-labels-Output:
          parameterType: STRING
        pipelinechannel--gpus:
          parameterType: NUMBER_INTEGER
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--overrides:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--study_uri:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
  comp-count-archive:
    dag:
      tasks:
        count-then-publish:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-count-then-publish
          dependentTasks:
          - plan-season
          inputs:
            artifacts:
              plan:
                taskOutputArtifact:
                  outputArtifactKey: plan
                  producerTask: plan-season
            parameters:
              cpus:
                componentInputParameter: cpus
              gpus:
                componentInputParameter: gpus
              gpus_each:
                taskOutputParameter:
                  outputParameterKey: gpus_each
                  producerTask: plan-season
              image:
                componentInputParameter: image
              node_selector:
                componentInputParameter: node_selector
              output_uri:
                componentInputParameter: output_uri
              run_id:
                componentInputParameter: run_id
              secret:
                componentInputParameter: secret
              shards:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: plan-season
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: count-then-publish
        plan-season:
          cachingOptions: {}
          componentRef:
            name: comp-plan-season
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              gpus:
                componentInputParameter: gpus
              output_uri:
                componentInputParameter: output_uri
              overrides:
                componentInputParameter: overrides
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                componentInputParameter: run_id
              season:
                componentInputParameter: season
              study_uri:
                componentInputParameter: study_uri
          taskInfo:
            name: plan-season
    inputDefinitions:
      parameters:
        cpus:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run_id:
          parameterType: STRING
        season:
          parameterType: STRING
        secret:
          parameterType: STRING
        study_uri:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-count-shard:
    executorLabel: exec-count-shard
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        output_uri:
          parameterType: STRING
        shard:
          parameterType: NUMBER_INTEGER
  comp-count-shards:
    dag:
      tasks:
        for-loop-1:
          componentRef:
            name: comp-for-loop-1-2
          inputs:
            artifacts:
              pipelinechannel--plan:
                componentInputArtifact: plan
            parameters:
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--gpus_each:
                componentInputParameter: gpus_each
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--node_selector:
                componentInputParameter: node_selector
              pipelinechannel--output_uri:
                componentInputParameter: output_uri
              pipelinechannel--secret:
                componentInputParameter: secret
              pipelinechannel--shards:
                componentInputParameter: shards
              pipelinechannel--tolerations:
                componentInputParameter: tolerations
          parameterIterator:
            itemInput: pipelinechannel--shards-loop-item
            items:
              inputParameter: pipelinechannel--shards
          taskInfo:
            name: for-loop-1
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        cpus:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        gpus_each:
          parameterType: STRING
        image:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        output_uri:
          parameterType: STRING
        secret:
          parameterType: STRING
        shards:
          parameterType: LIST
        tolerations:
          parameterType: LIST
  comp-count-then-publish:
    dag:
      tasks:
        count-shards:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-count-shards
          inputs:
            artifacts:
              plan:
                componentInputArtifact: plan
            parameters:
              cpus:
                componentInputParameter: cpus
              gpus:
                componentInputParameter: gpus
              gpus_each:
                componentInputParameter: gpus_each
              image:
                componentInputParameter: image
              node_selector:
                componentInputParameter: node_selector
              output_uri:
                componentInputParameter: output_uri
              secret:
                componentInputParameter: secret
              shards:
                componentInputParameter: shards
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: count-shards
        publish-season:
          cachingOptions: {}
          componentRef:
            name: comp-publish-season
          dependentTasks:
          - count-shards
          inputs:
            artifacts:
              plan:
                componentInputArtifact: plan
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              output_uri:
                componentInputParameter: output_uri
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                componentInputParameter: run_id
          taskInfo:
            name: publish-season
          triggerPolicy:
            strategy: ALL_UPSTREAM_TASKS_COMPLETED
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        cpus:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        gpus_each:
          parameterType: STRING
        image:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        output_uri:
          parameterType: STRING
        run_id:
          parameterType: STRING
        secret:
          parameterType: STRING
        shards:
          parameterType: LIST
        tolerations:
          parameterType: LIST
  comp-evaluate:
    executorLabel: exec-evaluate
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
      parameters:
        output_uri:
          parameterType: STRING
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        assessment:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
  comp-find-labels:
    executorLabel: exec-find-labels
    inputDefinitions:
      parameters:
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run_id:
          parameterType: STRING
        study_uri:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-fit:
    executorLabel: exec-fit
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        gpus:
          defaultValue: 0.0
          isOptional: true
          parameterType: NUMBER_INTEGER
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
  comp-for-loop-1:
    dag:
      tasks:
        run-trials:
          cachingOptions: {}
          componentRef:
            name: comp-run-trials
          inputs:
            artifacts:
              data:
                componentInputArtifact: pipelinechannel--split-data
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--plan-search-gpus_each'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              pipelinechannel--cpus:
                componentInputParameter: pipelinechannel--cpus
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              pipelinechannel--plan-search-gpus_each:
                componentInputParameter: pipelinechannel--plan-search-gpus_each
              run_id:
                componentInputParameter: pipelinechannel--validate-Output
              worker:
                componentInputParameter: pipelinechannel--plan-search-Output-loop-item
          retryPolicy:
            backoffDuration: 0s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 8
          taskInfo:
            name: run-trials
    inputDefinitions:
      artifacts:
        pipelinechannel--split-data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--cpus:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--plan-search-Output:
          parameterType: LIST
        pipelinechannel--plan-search-Output-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--plan-search-gpus_each:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--tolerations:
          parameterType: LIST
        pipelinechannel--validate-Output:
          parameterType: STRING
  comp-for-loop-1-2:
    dag:
      tasks:
        count-shard:
          cachingOptions: {}
          componentRef:
            name: comp-count-shard
          inputs:
            artifacts:
              plan:
                componentInputArtifact: pipelinechannel--plan
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--gpus_each'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              output_uri:
                componentInputParameter: pipelinechannel--output_uri
              pipelinechannel--cpus:
                componentInputParameter: pipelinechannel--cpus
              pipelinechannel--gpus_each:
                componentInputParameter: pipelinechannel--gpus_each
              pipelinechannel--image:
                componentInputParameter: pipelinechannel--image
              shard:
                componentInputParameter: pipelinechannel--shards-loop-item
          retryPolicy:
            backoffDuration: 0s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 3
          taskInfo:
            name: count-shard
    inputDefinitions:
      artifacts:
        pipelinechannel--plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        pipelinechannel--cpus:
          parameterType: STRING
        pipelinechannel--gpus_each:
          parameterType: STRING
        pipelinechannel--image:
          parameterType: STRING
        pipelinechannel--node_selector:
          parameterType: STRUCT
        pipelinechannel--output_uri:
          parameterType: STRING
        pipelinechannel--secret:
          parameterType: STRING
        pipelinechannel--shards:
          parameterType: LIST
        pipelinechannel--shards-loop-item:
          parameterType: NUMBER_INTEGER
        pipelinechannel--tolerations:
          parameterType: LIST
  comp-gate:
    executorLabel: exec-gate
    inputDefinitions:
      artifacts:
        assessment:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
      parameters:
        output_uri:
          parameterType: STRING
        run_id:
          parameterType: STRING
        version:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      artifacts:
        metrics:
          artifactType:
            schemaTitle: system.Metrics
            schemaVersion: 0.0.1
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-open-season:
    executorLabel: exec-open-season
    inputDefinitions:
      parameters:
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        season:
          parameterType: STRING
        study_uri:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        mlflow:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
  comp-plan-gpus:
    executorLabel: exec-plan-gpus
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        gpus:
          parameterType: NUMBER_INTEGER
    outputDefinitions:
      parameters:
        Output:
          parameterType: STRING
  comp-plan-search:
    executorLabel: exec-plan-search
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        gpus:
          parameterType: NUMBER_INTEGER
        run_id:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: LIST
        gpus_each:
          parameterType: STRING
  comp-plan-season:
    executorLabel: exec-plan-season
    inputDefinitions:
      parameters:
        gpus:
          parameterType: NUMBER_INTEGER
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run_id:
          parameterType: STRING
        season:
          parameterType: STRING
        study_uri:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: LIST
        gpus_each:
          parameterType: STRING
  comp-publish-season:
    executorLabel: exec-publish-season
    inputDefinitions:
      artifacts:
        plan:
          artifactType:
            schemaTitle: system.Artifact
            schemaVersion: 0.0.1
      parameters:
        output_uri:
          parameterType: STRING
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        report:
          artifactType:
            schemaTitle: system.HTML
            schemaVersion: 0.0.1
  comp-register:
    executorLabel: exec-register
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        model:
          artifactType:
            schemaTitle: system.Model
            schemaVersion: 0.0.1
      parameters:
        run_id:
          parameterType: STRING
    outputDefinitions:
      parameters:
        Output:
          parameterType: NUMBER_INTEGER
  comp-retrain:
    dag:
      tasks:
        condition-1:
          componentRef:
            name: comp-condition-1
          dependentTasks:
          - find-labels
          inputs:
            parameters:
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--find-labels-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: find-labels
              pipelinechannel--gpus:
                componentInputParameter: gpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--node_selector:
                componentInputParameter: node_selector
              pipelinechannel--overrides:
                componentInputParameter: overrides
              pipelinechannel--secret:
                componentInputParameter: secret
              pipelinechannel--study_uri:
                componentInputParameter: study_uri
              pipelinechannel--tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: new-labels
          triggerPolicy:
            condition: inputs.parameter_values['pipelinechannel--find-labels-Output']
              != ''
        find-labels:
          cachingOptions: {}
          componentRef:
            name: comp-find-labels
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              output_uri:
                componentInputParameter: output_uri
              overrides:
                componentInputParameter: overrides
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                componentInputParameter: run_id
              study_uri:
                componentInputParameter: study_uri
          taskInfo:
            name: find-labels
    inputDefinitions:
      parameters:
        cpus:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run_id:
          parameterType: STRING
        secret:
          parameterType: STRING
        study_uri:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-retrain-then-count:
    dag:
      tasks:
        count-archive:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-count-archive
          dependentTasks:
          - retrain
          inputs:
            parameters:
              cpus:
                componentInputParameter: cpus
              gpus:
                componentInputParameter: gpus
              image:
                componentInputParameter: image
              node_selector:
                componentInputParameter: node_selector
              output_uri:
                componentInputParameter: output_uri
              overrides:
                componentInputParameter: overrides
              run_id:
                componentInputParameter: run_id
              season:
                componentInputParameter: season
              secret:
                componentInputParameter: secret
              study_uri:
                componentInputParameter: study_uri
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: count-archive
          triggerPolicy:
            strategy: ALL_UPSTREAM_TASKS_COMPLETED
        retrain:
          cachingOptions:
            enableCache: true
          componentRef:
            name: comp-retrain
          inputs:
            parameters:
              cpus:
                componentInputParameter: cpus
              gpus:
                componentInputParameter: gpus
              image:
                componentInputParameter: image
              node_selector:
                componentInputParameter: node_selector
              output_uri:
                componentInputParameter: output_uri
              overrides:
                componentInputParameter: overrides
              run_id:
                componentInputParameter: run_id
              secret:
                componentInputParameter: secret
              study_uri:
                componentInputParameter: study_uri
              tolerations:
                componentInputParameter: tolerations
          taskInfo:
            name: retrain
    inputDefinitions:
      parameters:
        cpus:
          parameterType: STRING
        gpus:
          parameterType: NUMBER_INTEGER
        image:
          parameterType: STRING
        node_selector:
          parameterType: STRUCT
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        run_id:
          parameterType: STRING
        season:
          parameterType: STRING
        secret:
          parameterType: STRING
        study_uri:
          parameterType: STRING
        tolerations:
          parameterType: LIST
  comp-run-trials:
    executorLabel: exec-run-trials
    inputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        run_id:
          parameterType: STRING
        worker:
          parameterType: NUMBER_INTEGER
  comp-split:
    executorLabel: exec-split
    inputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
      parameters:
        run_id:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        data:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
  comp-validate:
    executorLabel: exec-validate
    inputDefinitions:
      parameters:
        from_champion:
          defaultValue: false
          isOptional: true
          parameterType: BOOLEAN
        output_uri:
          parameterType: STRING
        overrides:
          parameterType: STRING
        pipeline:
          parameterType: STRING
        study_uri:
          parameterType: STRING
    outputDefinitions:
      artifacts:
        dataset:
          artifactType:
            schemaTitle: system.Dataset
            schemaVersion: 0.0.1
        mlflow:
          artifactType:
            schemaTitle: system.Markdown
            schemaVersion: 0.0.1
      parameters:
        Output:
          parameterType: STRING
  comp-wildtally-train:
    dag:
      tasks:
        choose-settings:
          cachingOptions: {}
          componentRef:
            name: comp-choose-settings
          dependentTasks:
          - for-loop-1
          - split
          - validate
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: data
                  producerTask: split
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          taskInfo:
            name: choose-settings
        evaluate:
          cachingOptions: {}
          componentRef:
            name: comp-evaluate
          dependentTasks:
          - choose-settings
          - fit
          - validate
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: chosen
                  producerTask: choose-settings
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: fit
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              output_uri:
                componentInputParameter: output_uri
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          taskInfo:
            name: evaluate
        fit:
          cachingOptions: {}
          componentRef:
            name: comp-fit
          dependentTasks:
          - choose-settings
          - plan-gpus
          - validate
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: chosen
                  producerTask: choose-settings
            parameters:
              accelerator_count:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--plan-gpus-Output'']}}'
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              gpus:
                componentInputParameter: gpus
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--plan-gpus-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: plan-gpus
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          retryPolicy:
            backoffDuration: 0s
            backoffFactor: 2.0
            backoffMaxDuration: 31536000s
            maxRetryCount: 3
          taskInfo:
            name: fit
        for-loop-1:
          componentRef:
            name: comp-for-loop-1
          dependentTasks:
          - plan-search
          - split
          - validate
          inputs:
            artifacts:
              pipelinechannel--split-data:
                taskOutputArtifact:
                  outputArtifactKey: data
                  producerTask: split
            parameters:
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              pipelinechannel--node_selector:
                componentInputParameter: node_selector
              pipelinechannel--plan-search-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: plan-search
              pipelinechannel--plan-search-gpus_each:
                taskOutputParameter:
                  outputParameterKey: gpus_each
                  producerTask: plan-search
              pipelinechannel--secret:
                componentInputParameter: secret
              pipelinechannel--tolerations:
                componentInputParameter: tolerations
              pipelinechannel--validate-Output:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          parameterIterator:
            itemInput: pipelinechannel--plan-search-Output-loop-item
            items:
              inputParameter: pipelinechannel--plan-search-Output
          taskInfo:
            name: for-loop-1
        gate:
          cachingOptions: {}
          componentRef:
            name: comp-gate
          dependentTasks:
          - choose-settings
          - evaluate
          - fit
          - register
          - validate
          inputs:
            artifacts:
              assessment:
                taskOutputArtifact:
                  outputArtifactKey: assessment
                  producerTask: evaluate
              data:
                taskOutputArtifact:
                  outputArtifactKey: chosen
                  producerTask: choose-settings
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: fit
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              output_uri:
                componentInputParameter: output_uri
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
              version:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: register
          taskInfo:
            name: gate
        plan-gpus:
          cachingOptions: {}
          componentRef:
            name: comp-plan-gpus
          dependentTasks:
          - choose-settings
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: chosen
                  producerTask: choose-settings
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              gpus:
                componentInputParameter: gpus
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
          taskInfo:
            name: plan-gpus
        plan-search:
          cachingOptions: {}
          componentRef:
            name: comp-plan-search
          dependentTasks:
          - split
          - validate
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: data
                  producerTask: split
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              gpus:
                componentInputParameter: gpus
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          taskInfo:
            name: plan-search
        register:
          cachingOptions: {}
          componentRef:
            name: comp-register
          dependentTasks:
          - choose-settings
          - evaluate
          - fit
          - validate
          inputs:
            artifacts:
              data:
                taskOutputArtifact:
                  outputArtifactKey: chosen
                  producerTask: choose-settings
              model:
                taskOutputArtifact:
                  outputArtifactKey: model
                  producerTask: fit
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          taskInfo:
            name: register
        split:
          cachingOptions: {}
          componentRef:
            name: comp-split
          dependentTasks:
          - validate
          inputs:
            artifacts:
              dataset:
                taskOutputArtifact:
                  outputArtifactKey: dataset
                  producerTask: validate
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              run_id:
                taskOutputParameter:
                  outputParameterKey: Output
                  producerTask: validate
          taskInfo:
            name: split
        validate:
          cachingOptions: {}
          componentRef:
            name: comp-validate
          inputs:
            parameters:
              base_image:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
              cpu_limit:
                runtimeValue:
                  constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
              from_champion:
                componentInputParameter: from_champion
              output_uri:
                componentInputParameter: output_uri
              overrides:
                componentInputParameter: overrides
              pipeline:
                runtimeValue:
                  constant: train
              pipelinechannel--cpus:
                componentInputParameter: cpus
              pipelinechannel--image:
                componentInputParameter: image
              study_uri:
                componentInputParameter: study_uri
          taskInfo:
            name: validate
    inputDefinitions:
      parameters:
        cpus:
          defaultValue: '4'
          description: The most that a task or node uses, as a whole number.
          isOptional: true
          parameterType: STRING
        from_champion:
          defaultValue: false
          description: Fine-tune the study's champion, if it has one that suits.
          isOptional: true
          parameterType: BOOLEAN
        gpus:
          defaultValue: 0.0
          description: For each task or node that trains.
          isOptional: true
          parameterType: NUMBER_INTEGER
        image:
          defaultValue: wildtally:0.1.0
          description: The container image of every task.
          isOptional: true
          parameterType: STRING
        node_selector:
          defaultValue: {}
          description: Of the tasks that train.
          isOptional: true
          parameterType: STRUCT
        output_uri:
          defaultValue: ''
          description: An s3:// folder for the results. Blank is one under runs/ in
            the store.
          isOptional: true
          parameterType: STRING
        overrides:
          defaultValue: ''
          description: Settings to change, such as "training.epochs=3 seed=1".
          isOptional: true
          parameterType: STRING
        secret:
          defaultValue: wildtally
          description: The Secret with the credentials for MLflow, S3 and the search's
            database.
          isOptional: true
          parameterType: STRING
        study_uri:
          description: The study file, such as s3://surveys/seals/study.yaml.
          parameterType: STRING
        tolerations:
          defaultValue: []
          description: Of the tasks that train, as in a pod's spec.
          isOptional: true
          parameterType: LIST
deploymentSpec:
  executors:
    exec-check-season:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - check_season
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef check_season(run_id: str) -> None:\n    \"\"\"Fail the run unless\
          \ the totals were published with no problem.\"\"\"\n    from wildtally.steps.season\
          \ import check_season\n\n    check_season(run_id)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-choose-settings:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - choose_settings
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef choose_settings(\n    run_id: str, data: dsl.Input[dsl.Dataset],\
          \ chosen: dsl.Output[dsl.Dataset]\n) -> None:\n    \"\"\"Pass the data on,\
          \ with the settings of the best trial if there was a search.\"\"\"\n   \
          \ from pathlib import Path\n\n    from wildtally.steps.search import choose_settings\n\
          \n    choose_settings(run_id, Path(data.path), Path(chosen.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-count-shard:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - count_shard
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef count_shard(plan: dsl.Input[dsl.Artifact], shard: int, output_uri:\
          \ str) -> None:\n    \"\"\"Count some surveys, each into a folder of its\
          \ own.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.season\
          \ import count_shard\n\n    count_shard(Path(plan.path), int(shard), output_uri)\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--gpus_each'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
    exec-evaluate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - evaluate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef evaluate(\n    run_id: str,\n    data: dsl.Input[dsl.Dataset],\n\
          \    model: dsl.Input[dsl.Model],\n    output_uri: str,\n    assessment:\
          \ dsl.Output[dsl.Artifact],\n) -> None:\n    \"\"\"Judge the model on the\
          \ test split.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.evaluate\
          \ import evaluate\n\n    evaluate(run_id, Path(data.path), Path(model.path),\
          \ output_uri, Path(assessment.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-find-labels:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - find_labels
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef find_labels(run_id: str, study_uri: str, overrides: str, output_uri:\
          \ str) -> str:\n    \"\"\"Return the folder to train into if the labels\
          \ are new, and otherwise nothing.\"\"\"\n    from wildtally.steps.season\
          \ import find_labels\n\n    return find_labels(run_id, study_uri, overrides,\
          \ output_uri)\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-fit:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - fit
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef fit(\n    run_id: str,\n    data: dsl.Input[dsl.Dataset],\n \
          \   model: dsl.Output[dsl.Model],\n    gpus: int = 0,\n) -> None:\n    \"\
          \"\"Train a model, or fine-tune the data's parent, and keep its best validation\
          \ epoch.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.train\
          \ import train\n\n    train(run_id, Path(data.path), Path(model.path), gpus=gpus)\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--plan-gpus-Output'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
    exec-gate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - gate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef gate(\n    run_id: str,\n    data: dsl.Input[dsl.Dataset],\n\
          \    model: dsl.Input[dsl.Model],\n    assessment: dsl.Input[dsl.Artifact],\n\
          \    version: int,\n    output_uri: str,\n    report: dsl.Output[dsl.HTML],\n\
          \    metrics: dsl.Output[dsl.Metrics],\n) -> None:\n    \"\"\"Promote the\
          \ model if it beats the champion, and write the report.\"\"\"\n    from\
          \ pathlib import Path\n\n    from wildtally.steps.gate import gate\n\n \
          \   inputs = (Path(artifact.path) for artifact in (data, model, assessment))\n\
          \    metrics.metadata.update(gate(run_id, *inputs, version, output_uri,\
          \ Path(report.path)))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-open-season:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - open_season
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef open_season(\n    study_uri: str, overrides: str, output_uri:\
          \ str, season: str, mlflow: dsl.Output[dsl.Markdown]\n) -> str:\n    \"\"\
          \"Open the MLflow run, whose id is returned, and check that there are surveys\
          \ to count.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.lifecycle\
          \ import link_to_run\n    from wildtally.steps.season import open_season\n\
          \n    return link_to_run(open_season(study_uri, overrides, output_uri, season),\
          \ Path(mlflow.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-plan-gpus:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan_gpus
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan_gpus(data: dsl.Input[dsl.Dataset], gpus: int) -> str:\n\
          \    \"\"\"How many GPUs the fit task itself needs: none, if a TrainJob's\
          \ nodes do the training.\"\"\"\n    from pathlib import Path\n\n    from\
          \ wildtally.steps.plan_gpus import plan_gpus\n\n    return str(plan_gpus(Path(data.path),\
          \ gpus))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-plan-search:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan_search
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan_search(\n    run_id: str, data: dsl.Input[dsl.Dataset],\
          \ gpus: int, gpus_each: dsl.OutputPath(str)\n) -> list[int]:\n    \"\"\"\
          Begin or resume the study's search, and number its workers. With no search\
          \ there are none.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.search\
          \ import plan_search\n\n    # A trial has one device.\n    Path(gpus_each).write_text(str(min(gpus,\
          \ 1)))\n    return plan_search(run_id, Path(data.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-plan-season:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - plan_season
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef plan_season(\n    study_uri: str,\n    overrides: str,\n    output_uri:\
          \ str,\n    season: str,\n    gpus: int,\n    run_id: str,\n    plan: dsl.Output[dsl.Artifact],\n\
          \    gpus_each: dsl.OutputPath(str),\n) -> list[int]:\n    \"\"\"Fix the\
          \ champion's version, and number the shards of surveys that it has not counted.\"\
          \"\"\n    from pathlib import Path\n\n    from wildtally.steps.season import\
          \ plan_season\n\n    Path(gpus_each).write_text(str(gpus))\n    return plan_season(run_id,\
          \ study_uri, overrides, output_uri, season, Path(plan.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-publish-season:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - publish_season
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef publish_season(\n    run_id: str, plan: dsl.Input[dsl.Artifact],\
          \ output_uri: str, report: dsl.Output[dsl.HTML]\n) -> None:\n    \"\"\"\
          Write totals.csv and the trend report, and log them.\"\"\"\n    from pathlib\
          \ import Path\n\n    from wildtally.steps.season import publish_season\n\
          \n    publish_season(run_id, Path(plan.path), output_uri, Path(report.path))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-register:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - register
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef register(run_id: str, data: dsl.Input[dsl.Dataset], model: dsl.Input[dsl.Model])\
          \ -> int:\n    \"\"\"Register the model, and return its version.\"\"\"\n\
          \    from pathlib import Path\n\n    from wildtally.steps.register import\
          \ register\n\n    return register(run_id, Path(data.path), Path(model.path))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-run-trials:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - run_trials
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef run_trials(run_id: str, data: dsl.Input[dsl.Dataset], worker:\
          \ int) -> None:\n    \"\"\"Take trials from the search until its budget\
          \ is spent.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.search\
          \ import run_trials\n\n    run_trials(run_id, Path(data.path), int(worker))\n\
          \n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          accelerator:
            resourceCount: '{{$.inputs.parameters[''pipelinechannel--plan-search-gpus_each'']}}'
            resourceType: nvidia.com/gpu
            type: nvidia.com/gpu
          cpuRequest: 1.0
          memoryRequest: 4.294967296
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: '1'
          resourceMemoryRequest: 4Gi
    exec-split:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - split
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef split(run_id: str, dataset: dsl.Input[dsl.Dataset], data: dsl.Output[dsl.Dataset])\
          \ -> None:\n    \"\"\"Give every sample its split.\"\"\"\n    from pathlib\
          \ import Path\n\n    from wildtally.steps.split import split\n\n    split(run_id,\
          \ Path(dataset.path), Path(data.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
    exec-validate:
      container:
        args:
        - --executor_input
        - '{{$}}'
        - --function_to_execute
        - validate
        command:
        - sh
        - -ec
        - 'program_path=$(mktemp -d)


          printf "%s" "$0" > "$program_path/ephemeral_component.py"

          _KFP_RUNTIME=true python3 -m kfp.dsl.executor_main                         --component_module_path                         "$program_path/ephemeral_component.py"                         "$@"

          '
        - "\nimport kfp\nfrom kfp import dsl\nfrom kfp.dsl import *\nfrom typing import\
          \ *\n\ndef validate(\n    study_uri: str,\n    overrides: str,\n    output_uri:\
          \ str,\n    pipeline: str,\n    dataset: dsl.Output[dsl.Dataset],\n    mlflow:\
          \ dsl.Output[dsl.Markdown],\n    from_champion: bool = False,\n) -> str:\n\
          \    \"\"\"Open the MLflow run, whose id is returned, and check the images\
          \ and labels.\"\"\"\n    from pathlib import Path\n\n    from wildtally.steps.lifecycle\
          \ import link_to_run\n    from wildtally.steps.validate import validate\n\
          \n    given = study_uri, overrides, output_uri, pipeline\n    run_id = validate(*given,\
          \ Path(dataset.path), from_champion=from_champion)\n    return link_to_run(run_id,\
          \ Path(mlflow.path))\n\n"
        image: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
        resources:
          cpuRequest: 0.5
          memoryRequest: 2.147483648
          resourceCpuLimit: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
          resourceCpuRequest: 500m
          resourceMemoryRequest: 2Gi
pipelineInfo:
  description: Retrain if labels are new, count what the champion has not counted,
    and publish the totals.
  name: wildtally-season
root:
  dag:
    tasks:
      check-season:
        cachingOptions: {}
        componentRef:
          name: comp-check-season
        dependentTasks:
        - open-season
        - retrain-then-count
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cpu_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            run_id:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: open-season
        taskInfo:
          name: check-season
      open-season:
        cachingOptions: {}
        componentRef:
          name: comp-open-season
        inputs:
          parameters:
            base_image:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--image'']}}'
            cpu_limit:
              runtimeValue:
                constant: '{{$.inputs.parameters[''pipelinechannel--cpus'']}}'
            output_uri:
              componentInputParameter: output_uri
            overrides:
              componentInputParameter: overrides
            pipelinechannel--cpus:
              componentInputParameter: cpus
            pipelinechannel--image:
              componentInputParameter: image
            season:
              componentInputParameter: season
            study_uri:
              componentInputParameter: study_uri
        taskInfo:
          name: open-season
      retrain-then-count:
        cachingOptions:
          enableCache: true
        componentRef:
          name: comp-retrain-then-count
        dependentTasks:
        - open-season
        inputs:
          parameters:
            cpus:
              componentInputParameter: cpus
            gpus:
              componentInputParameter: gpus
            image:
              componentInputParameter: image
            node_selector:
              componentInputParameter: node_selector
            output_uri:
              componentInputParameter: output_uri
            overrides:
              componentInputParameter: overrides
            run_id:
              taskOutputParameter:
                outputParameterKey: Output
                producerTask: open-season
            season:
              componentInputParameter: season
            secret:
              componentInputParameter: secret
            study_uri:
              componentInputParameter: study_uri
            tolerations:
              componentInputParameter: tolerations
        taskInfo:
          name: retrain-then-count
  inputDefinitions:
    parameters:
      cpus:
        defaultValue: '4'
        description: The most that a task or node uses, as a whole number.
        isOptional: true
        parameterType: STRING
      gpus:
        defaultValue: 0.0
        description: For each task or node that trains or counts.
        isOptional: true
        parameterType: NUMBER_INTEGER
      image:
        defaultValue: wildtally:0.1.0
        description: The container image of every task.
        isOptional: true
        parameterType: STRING
      node_selector:
        defaultValue: {}
        description: Of the tasks that train or count.
        isOptional: true
        parameterType: STRUCT
      output_uri:
        defaultValue: ''
        description: An s3:// folder for the results. Blank is one under runs/ in
          the store.
        isOptional: true
        parameterType: STRING
      overrides:
        defaultValue: ''
        description: Settings to change, such as "season.combine=max".
        isOptional: true
        parameterType: STRING
      season:
        defaultValue: ''
        description: The only season to count. Blank for all.
        isOptional: true
        parameterType: STRING
      secret:
        defaultValue: wildtally
        description: The Secret with the credentials for MLflow, S3 and the search's
          database.
        isOptional: true
        parameterType: STRING
      study_uri:
        description: The study file, such as s3://surveys/seals/study.yaml.
        parameterType: STRING
      tolerations:
        defaultValue: []
        description: Of the tasks that train or count, as in a pod's spec.
        isOptional: true
        parameterType: LIST
schemaVersion: 2.1.0
sdkVersion: kfp-2.18.2
---
platforms:
  kubernetes:
    deploymentSpec:
      executors:
        exec-check-season:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-choose-settings:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-count-shard:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 8Gi
            volumeName: shm
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: pipelinechannel--node_selector
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: pipelinechannel--tolerations
        exec-evaluate:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-find-labels:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-fit:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 8Gi
            volumeName: shm
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: node_selector
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: tolerations
        exec-gate:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-open-season:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-plan-gpus:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-plan-search:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-plan-season:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-publish-season:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-register:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-run-trials:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          emptyDirMounts:
          - medium: Memory
            mountPath: /dev/shm
            sizeLimit: 8Gi
            volumeName: shm
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          nodeSelector:
            nodeSelectorJson:
              componentInputParameter: pipelinechannel--node_selector
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: pipelinechannel--secret
          securityContext:
            runAsNonRoot: true
          tolerations:
          - tolerationJson:
              componentInputParameter: pipelinechannel--tolerations
        exec-split:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
        exec-validate:
          configMapAsEnv:
          - configMapName: wildtally
            configMapNameParameter:
              runtimeValue:
                constant: wildtally
            keyToEnv:
            - configMapKey: MLFLOW_TRACKING_URI
              envVar: MLFLOW_TRACKING_URI
            - configMapKey: WILDTALLY_STORE
              envVar: WILDTALLY_STORE
            - configMapKey: WILDTALLY_MLFLOW_URL
              envVar: WILDTALLY_MLFLOW_URL
            - configMapKey: WILDTALLY_KUBEFLOW_API
              envVar: WILDTALLY_KUBEFLOW_API
            - configMapKey: WILDTALLY_KUBEFLOW_URL
              envVar: WILDTALLY_KUBEFLOW_URL
            - configMapKey: WILDTALLY_PRECISION
              envVar: WILDTALLY_PRECISION
            - configMapKey: AWS_ENDPOINT_URL
              envVar: AWS_ENDPOINT_URL
            - configMapKey: AWS_DEFAULT_REGION
              envVar: AWS_DEFAULT_REGION
            optional: true
          fieldPathAsEnv:
          - fieldPath: metadata.name
            name: WILDTALLY_POD
          - fieldPath: metadata.namespace
            name: WILDTALLY_NAMESPACE
          - fieldPath: metadata.labels['pipeline/runid']
            name: WILDTALLY_KUBEFLOW_RUN
          podMetadata:
            labels:
              wildtally/client: 'true'
          secretAsEnv:
          - keyToEnv:
            - envVar: MLFLOW_TRACKING_USERNAME
              secretKey: MLFLOW_TRACKING_USERNAME
            - envVar: MLFLOW_TRACKING_PASSWORD
              secretKey: MLFLOW_TRACKING_PASSWORD
            - envVar: AWS_ACCESS_KEY_ID
              secretKey: AWS_ACCESS_KEY_ID
            - envVar: AWS_SECRET_ACCESS_KEY
              secretKey: AWS_SECRET_ACCESS_KEY
            - envVar: WILDTALLY_SEARCH_DATABASE
              secretKey: WILDTALLY_SEARCH_DATABASE
            optional: true
            secretNameParameter:
              componentInputParameter: secret
          securityContext:
            runAsNonRoot: true
